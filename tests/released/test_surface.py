"""A program written against the last release's manual keeps working."""

from copy import deepcopy

import msgspec
import pytest

from billhook import __version__
from billhook.cli.app import app
from billhook.formats import settings
from tests.released import surface
from tests.released.breaks import BREAKS
from tests.released.recorded import LAST, recorded


def test_the_public_names_keep_their_signatures():
    assert surface.broken_promises("names", surface.library()) == []


def test_the_commands_keep_their_flags():
    assert surface.broken_promises("commands", surface.commands(app)) == []


def test_a_break_passes_only_with_its_upgrade_step_in_the_changelog(monkeypatch):
    now = deepcopy(recorded("names", LAST))
    del now["billhook.Access"]["members"]["has"]
    broken = "billhook.Access has: gone"

    for step, left in (("words that it lacks", [broken]), (__version__, [])):
        monkeypatch.setitem(BREAKS, "billhook.Access has", step)
        assert surface.broken_promises("names", now) == left


def test_the_route_stays():
    assert settings.WEBHOOK_PATH == "/webhooks/stripe"


@pytest.mark.parametrize(
    ("kind", "name", "text", "value"),
    [
        (settings.ConsumerSettings, "user_id_key", "team", "team"),
        (settings.ConsumerSettings, "announce_from", *["2027-01-31T09:00:00Z"] * 2),
        (settings.ConsumerSettings, "forward_events", "a.b, c.d", ("a.b", "c.d")),
        (settings.ConsumerSettings, "stripe_api", *["http://127.0.0.1:12111"] * 2),
        (settings.ConsumerSettings, "payment_intents", "true", True),
        (settings.ConsumerSettings, "entitlements", "true", True),
        (settings.ConsumerSettings, "lifetime_prices", "ltd, prod_1", ("ltd", "prod_1")),
        (settings.ReceiverSettings, "keep_payloads", "true", True),
        (settings.ReceiverSettings, "allowed_ips", "192.0.2.1", ("192.0.2.1",)),
    ],
)
def test_the_documented_variables_keep_their_meaning(kind, name, text, value):
    given = {field.name: "1" for field in msgspec.structs.fields(kind) if field.required}
    given |= {"mode": "test", name: text}
    environment = {f"BILLHOOK_{each.upper()}": text for each, text in given.items()}
    assert msgspec.to_builtins(settings.from_environment(kind, environment))[name] == value


def released(a: int, b: int = 1, *, c: str = "") -> int: ...
def widened(a: int | str, b: int = 1, more: int = 0, *, c: str = "", d: str = "") -> int: ...
def renamed(z: int, b: int = 1, *, c: str = "") -> int: ...
def reordered(a: int, more: int = 0, b: int = 1, *, c: str = "") -> int: ...
def redefaulted(a: int, b: int = 2, *, c: str = "") -> int: ...
def demanding(a: int, b: int = 1, *, c: str = "", d: str) -> int: ...
def retyped(a: int, b: int = 1, *, c: str = "") -> int | None: ...


@pytest.mark.parametrize("later", [widened, renamed, reordered, redefaulted, demanding, retyped])
def test_only_an_addition_passes_for_the_same_signature(later):
    breaks = surface.breaks({"f": surface.describe(released)}, {"f": surface.describe(later)})
    assert bool(breaks) == (later is not widened)
