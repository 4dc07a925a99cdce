"""Runs the app of docs/fastapi.md in an empty folder, with billhook installed from a wheel."""

import re

import pytest
from uv import find_uv_bin

from tests.packaging.outside import ROOT, run

pytestmark = pytest.mark.xdist_group("packaging")

# It tests the page's app in both of the ways that the page names.
APPS_TESTS = """
from fastapi.testclient import TestClient

import billhook as package
from billhook import AsyncBilling
from billhook.testing import InMemoryBilling, sample_subscription


def slogan(browser):
    return browser.post("/slogans", headers={"Request-Id": "always the same"})


def test_on_the_fixture(billhook):
    assert "site-packages" in package.__file__
    billhook.configure(catalog="catalog.json")
    monthly = {"unit_amount": 900, "currency": "usd", "recurring": {"interval": "month"}}
    named = {"lookup_key": "pro_monthly", "product_data": {"name": "Pro"}}
    billhook.stripe.v1.prices.create(monthly | named)
    from app import app

    browser = TestClient(app)
    assert browser.get("/me").json()["active"] is False
    assert [slogan(browser).json()["left"] for _ in range(3)] == [2, 1, 0]
    assert slogan(browser).status_code == 402

    billhook.pay(browser.post("/buy").json()["url"])

    assert browser.get("/me").json() == billhook.billing.user("u_42").to_dict()
    assert browser.get("/me").json()["active"] is True
    assert slogan(browser).json()["left"] == 49
    assert "subscriptions" in browser.get("/openapi.json").text


def test_in_memory(monkeypatch):
    import app

    paid = sample_subscription(plan="pro_monthly", user_id="u_42")
    billing = AsyncBilling.wrap(InMemoryBilling(paid, catalog="catalog.json"))
    monkeypatch.setattr(app, "billing", billing)

    assert slogan(TestClient(app.app)).json()["left"] == 49
"""


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_pages_app_sells_spends_and_shows_access(installed, tmp_path):
    pins = ("--constraints", ROOT / "requirements/dev.txt")
    run(find_uv_bin(), "pip", "install", "-p", installed, *pins, "fastapi", "httpx2", cwd=tmp_path)
    (tmp_path / "catalog.json").write_text(block("tutorial.md", "json"))
    (tmp_path / "app.py").write_text(block("fastapi.md", "python"))
    (tmp_path / "test_app.py").write_text(APPS_TESTS)

    assert "2 passed" in run(installed / "bin/pytest", cwd=tmp_path)
