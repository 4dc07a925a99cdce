"""The parts of which the pages are made. Each escapes the text that it is given."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from html import escape

from billhook.simulator.events import Json
from billhook.simulator.wire import Response

# Those of Stripe's zero-decimal currencies whose amounts are given in whole units.
_WHOLE_UNITS = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title} (simulated)</title>
<style>
body {{ font: 1rem/1.5 system-ui; max-width: 34rem; margin: 2rem auto; padding: 0 1rem }}
header {{ background: #ffe08a; padding: .5rem 1rem }}
form {{ margin: 1rem 0 }}
label {{ display: block; margin: .5rem 0 }}
button, input, select {{ font: inherit; padding: .4rem 1rem; max-width: 100% }}
[role=alert] {{ color: #b00020 }}
</style>
<header><b>Simulated by billhook.</b> This is not Stripe, and no money moves.</header>
<h1>{title}</h1>
{body}
</html>
"""


def page(title: str, body: list[str], status: int = 200) -> Response:
    html = _PAGE.format(title=escape(title), body="\n".join(filter(None, body)))
    headers = {"Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store"}
    return Response(status, headers, html.encode(errors="replace"))


def redirect(url: str) -> Response:
    return Response(303, {"Location": url}, b"")


def text(words: str, tag: str = "p") -> str:
    return f"<{tag}>{escape(words)}</{tag}>"


def alert(words: str | None) -> str:
    return f'<p role="alert">{escape(words)}</p>' if words else ""


def link(url: str | None, label: str) -> str:
    return f'<p><a href="{escape(url)}">{escape(label)}</a></p>' if url else ""


def form(*controls: str) -> str:
    return f'<form method="post">{" ".join(controls)}</form>'


def buttons(name: str, labels: Mapping[str, str]) -> str:
    return " ".join(
        f'<button name="{escape(name)}" value="{escape(value)}">{escape(label)}</button>'
        for value, label in labels.items()
    )


def field(label: str, name: str, value: object = "") -> str:
    kind = "number" if isinstance(value, int) else "text"
    control = f'<input type="{kind}" name="{escape(name)}" value="{escape(str(value))}">'
    return f"<label>{escape(label)} {control}</label>"


def hidden(name: str, value: str) -> str:
    return f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">'


def select(label: str, name: str, options: Mapping[str, str], chosen: str | None = None) -> str:
    listed = "".join(
        f'<option value="{escape(value)}"{" selected" * (value == chosen)}>{escape(words)}</option>'
        for value, words in options.items()
    )
    return f'<label>{escape(label)} <select name="{escape(name)}">{listed}</select></label>'


def totals(currency: str, parts: Mapping[str, int], label: str, due: int) -> list[str]:
    """A line for each part that is not zero, and then what is due."""
    shown = [text(f"{name}: {money(each, currency)}") for name, each in parts.items() if each]
    return [*shown, f"<p>{text(f'{label}: {money(due, currency)}', 'b')}</p>"]


def money(amount: int, currency: str) -> str:
    number = f"{amount:,}" if currency in _WHOLE_UNITS.split() else f"{amount / 100:,.2f}"
    return f"{number} {currency.upper()}"


def day(timestamp: int) -> date:
    return datetime.fromtimestamp(timestamp, UTC).date()


def offer(name: str, price: Json, amount: int, currency: str, quantity: int | None = None) -> str:
    """In words, what is sold and at what price."""
    cost = money(amount, currency)
    if every := price["recurring"]:
        count, unit = every["interval_count"], every["interval"]
        cost += f" a {unit}" if count == 1 else f" every {count} {unit}s"
    seats = "" if quantity is None else f"{quantity} \N{MULTIPLICATION SIGN} "
    return f"{seats}{name}, at {cost}"


def number(given: str) -> int | None:
    """The quantity that was typed, if it is one."""
    return int(given) if given.isascii() and given.isdecimal() and len(given) <= 6 else None
