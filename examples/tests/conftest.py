from pathlib import Path
from pkgutil import resolve_name

import pytest

from shop import CHANGES


@pytest.fixture
def browser(billhook):
    catalog = Path(__file__).parents[1] / "shop/catalog.json"
    billhook.configure(catalog=catalog)
    billhook.on(CHANGES, "shop.billing:remind")
    # Imported only now, when the environment points at the pipeline.
    return resolve_name("shop.local:create_app")().test_client()
