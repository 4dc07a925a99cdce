import json

import pytest
import requests

CATALOG = {
    "plans": {"pro": ["pro"], "team": ["team"]},
    "allowances": {"generations": {"resets": "month", "free": 2, "plans": {"pro": 10}}},
}


@pytest.fixture
def hook(deploy, tmp_path):
    (tmp_path / "catalog.json").write_text(json.dumps(CATALOG))
    hook = deploy(catalog=tmp_path / "catalog.json")
    for price in CATALOG["plans"]:
        hook.account.create_price(price)
    return hook


@pytest.fixture
def api_url(hook):
    with hook.pipeline.serving_api() as url:
        yield url


@pytest.fixture
def call(api_url):
    """Posts keywords, or a raw body, and returns the status and the JSON."""

    def call(name, body=None, /, **keywords):
        data = json.dumps(keywords) if body is None else body
        answer = requests.post(f"{api_url}/v1/{name.replace('.', '/')}", data, timeout=30)
        return answer.status_code, answer.json()

    return call
