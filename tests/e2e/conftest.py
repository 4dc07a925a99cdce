import pytest

from tests.e2e.deployed import SELLING_KEY, deployed


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One deployment for every test in the `e2e` xdist group, with its secrets stored."""
    settings = {
        "payment_intents": True,
        "lifetime_prices": ["For life, once"],
        "entitlements": True,
        "api": True,
        "selling_key_secret": SELLING_KEY,
        "catalog": {"allowances": {"credits": {"resets": "day", "free": 3, "packs": {"pack": 50}}}},
    }
    with deployed(tmp_path_factory.mktemp("e2e"), **settings) as stack:
        stack.store_secrets()
        yield stack
