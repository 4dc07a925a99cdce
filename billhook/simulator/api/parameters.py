"""A write's parameters, checked against the SDK's own types and turned into their values."""

import importlib
import re
import types
from collections.abc import Collection
from decimal import Decimal
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import stripe

from billhook.simulator.errors import ApiError, missing, not_simulated
from billhook.simulator.events import Json

NEVER_PLAYED = frozenset({
    # Connect's share of a payment, and whose payment it is.
    "application_fee_amount", "application_fee_percent", "customer_account",
    "on_behalf_of", "refund_application_fee", "reverse_transfer", "transfer_data",
    # Prices that are not so much a unit.
    "amount_decimal", "custom_unit_amount", "quantity_decimal", "tiers", "tiers_mode",
    "transform_quantity", "transform_usage",
    # Other times at which to bill.
    "billing_cycle_anchor_config", "billing_schedules", "billing_thresholds", "current_trial",
    "pause_schedules", "pending_invoice_item_interval", "trial_from_plan",
    # Other things to pay for, and other ways to pay.
    "confirmation_token", "installments", "mandate", "optional_items", "shipping_cost",
    "shipping_options",
})  # fmt: skip
"""Parameters that move money in a way that is not simulated, at any depth of any call."""

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,12})?")
_NOTHING: tuple[object, ...] = (None, False, [])


@cache
def sdk_type(name: str) -> Any:
    """The SDK's type for a name such as `checkout.SessionCreate`."""
    *package, stem = name.split(".")
    return getattr(importlib.import_module(".".join(("stripe.params", *package))), f"{stem}Params")


def typed(given: Any, hint: Any, param: str = "") -> Any:
    """A form's text as the value that `hint` describes. An empty one, which unsets, is None."""
    if given == "":
        return None
    options = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    if isinstance(given, str):
        return _scalar(given, options, param)
    for option in options:
        origin, inner = get_origin(option), get_args(option)
        if origin is list and (entries := _entries(given)) is not None:
            return [_entry(each, inner[0], f"{param}[{n}]") for n, each in enumerate(entries)]
        if origin is dict and isinstance(given, dict):
            return {key: typed(each, inner[1], f"{param}[{key}]") for key, each in given.items()}
        if _has_fields(option) and isinstance(given, dict):
            return _named(given, option, param)
    raise _invalid(param, options)


def refuse_unplayed(given: Any, paths: Collection[str], path: str = "", param: str = "") -> None:
    """Refuse what would move money and is not simulated. `paths` are dotted, without indexes."""
    if isinstance(given, list):
        for position, entry in enumerate(given):
            refuse_unplayed(entry, paths, path, f"{param}[{position}]")
    elif isinstance(given, dict):
        for name, value in given.items():
            if name == "metadata" or _asks_nothing(value):
                continue
            if name in NEVER_PLAYED or path + name in paths:
                raise not_simulated(_within(param, name))
            refuse_unplayed(value, paths, f"{path}{name}.", _within(param, name))


def _asks_nothing(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_asks_nothing, value.values()))
    return value in _NOTHING


def _within(outer: str, name: str) -> str:
    return f"{outer}[{name}]" if outer else name


def _has_fields(hint: Any) -> bool:
    return hasattr(hint, "__required_keys__")


@cache
def _fields(shape: Any) -> Json:
    """A type's parameters, less the SDK's request options, which never go in a request."""
    options = stripe.RequestOptions.__annotations__
    inherits = options.keys() <= shape.__annotations__.keys()
    own = {k: v for k, v in shape.__annotations__.items() if not (inherits and k in options)}
    return get_type_hints(type("Own", (), {"__annotations__": own, "__module__": shape.__module__}))


def _named(given: Json, shape: Any, param: str) -> Json:
    fields = _fields(shape)
    if unknown := given.keys() - fields.keys():
        name = _within(param, min(unknown))
        message = f"Received unknown parameter: {name}"
        raise ApiError(400, message, code="parameter_unknown", param=name)
    values = {name: typed(each, fields[name], _within(param, name)) for name, each in given.items()}
    for name in sorted(shape.__required_keys__):
        if name not in values or (values[name] is None and "Literal['']" not in str(fields[name])):
            raise missing(_within(param, name))
    return values


def _entries(given: Json | list[Any]) -> list[Any] | None:
    if isinstance(given, list):
        return given
    return list(given.values()) if all(map(str.isdecimal, given)) else None


def _entry(given: Any, hint: Any, param: str) -> Any:
    if given == "":
        raise missing(param)
    return typed(given, hint, param)


def _words(options: tuple[Any, ...]) -> list[str]:
    literals = (option for option in options if get_origin(option) is Literal)
    return [word for literal in literals for word in get_args(literal) if word]


def _scalar(text: str, options: tuple[Any, ...], param: str) -> Any:
    number, words = _NUMBER.fullmatch(text), _words(options)
    if bool in options and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if int in options and number and not number[1]:
        return int(text)
    if float in options and number:
        return float(text)
    # The SDK adds `str` to an enum, to let newer values through. Stripe knows only the listed ones.
    if text in words or (Decimal in options and number) or Any in options:
        return text
    if str in options and not words:
        return text
    raise _invalid(param, options)


def _invalid(param: str, options: tuple[Any, ...]) -> ApiError:
    kinds = {get_origin(option) or option for option in options}
    details = {"code": "parameter_invalid_integer"} if int in kinds else {}
    if words := _words(options):
        wanted = f"be one of {', '.join(words)}" + (", or an integer" if int in kinds else "")
    elif dict in kinds:
        wanted = "map keys to strings"
    elif any(map(_has_fields, options)):
        wanted = "hold named parameters"
    else:
        nouns = {list: "an array", bool: "true or false", int: "an integer", str: "a string"}
        wanted = f"be {next((nouns[kind] for kind in nouns if kind in kinds), 'a number')}"
    return ApiError(400, f"Invalid {param}: must {wanted}.", param=param, **details)
