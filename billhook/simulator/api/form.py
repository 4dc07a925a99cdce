"""The limits that Stripe puts on a write's values, beyond their types."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

from billhook.simulator.errors import ApiError, missing, not_simulated
from billhook.simulator.events import Json

MAX_AMOUNT = 99_999_999
MAX_QUANTITY = 999_999
MAX_TIME = 2**33
MAX_KEYS, MAX_KEY_LENGTH, MAX_VALUE_LENGTH = 50, 40, 500


class Form:
    """One level of the parameters, whose names and types are checked already."""

    def __init__(self, given: Json, within: str = "") -> None:
        self.given = given
        self._within = within

    def __contains__(self, name: str) -> bool:
        """Whether it is given, if only to unset something."""
        return name in self.given

    def __getitem__(self, name: str) -> Any:
        """The value, or None if it is absent or empty."""
        return self.given.get(name)

    def param(self, name: str) -> str:
        return f"{self._within}[{name}]" if self._within else name

    def refusal(self, name: str, message: str, **details: str) -> ApiError:
        param = self.param(name)
        return ApiError(400, f"Invalid {param}: {message}", param=param, **details)

    def require(self, *names: str) -> "Form":
        for name in names:
            if self[name] is None:
                raise missing(self.param(name))
        return self

    def at_most_one(self, *names: str) -> None:
        given = [name for name in names if self[name] is not None and self[name] is not False]
        if len(given) > 1:
            raise self.refusal(given[1], f"give either it or {given[0]}.")

    def pick(self, *names: str) -> Json:
        """Those of the named parameters that are given."""
        return {name: self[name] for name in names if name in self}

    def text(self, name: str, longest: int) -> Any:
        if len(self[name] or "") > longest:
            raise self.refusal(name, f"must be a string of at most {longest} characters.")
        return self[name]

    def integer(self, name: str, least: int, most: int = MAX_AMOUNT) -> Any:
        if self[name] is not None and not least <= self[name] <= most:
            message = f"must be an integer from {least} to {most}."
            raise self.refusal(name, message, code="parameter_invalid_integer")
        return self[name]

    def time(self, name: str, after: int, until: int = MAX_TIME) -> Any:
        if self[name] is not None and not after < self[name] <= until:
            limit = f", and not after {until}" if until < MAX_TIME else ""
            raise self.refusal(name, f"must be a Unix time after {after}{limit}.")
        return self[name]

    def unit_amount(self, least: int = 0) -> int:
        """`unit_amount`, or a `unit_amount_decimal` that is whole."""
        self.at_most_one("unit_amount", "unit_amount_decimal")
        if (text := self["unit_amount_decimal"]) is None:
            return int(self.require("unit_amount").integer("unit_amount", least))
        try:
            amount = Decimal(text)
            if not least <= amount <= MAX_AMOUNT:
                raise InvalidOperation
        except InvalidOperation:
            message = f"must be a number from {least} to {MAX_AMOUNT}."
            raise self.refusal("unit_amount_decimal", message) from None
        if amount != int(amount):
            raise not_simulated(self.param("unit_amount_decimal"), "with a fraction")
        return int(amount)

    def currency(self, name: str = "currency") -> Any:
        if self[name] and not re.fullmatch("[A-Za-z]{3}", self[name]):
            raise self.refusal(name, "must be a code of three letters.")
        return self[name] and self[name].lower()

    def choice(self, name: str, *played: object) -> Any:
        """A value that must be one of those that are simulated."""
        if self[name] not in (None, *played):
            value = str(self[name]).lower()
            raise self.refusal(name, f"Stripe accepts {value}, but that is not simulated.")
        return self[name]

    def url(self, name: str) -> Any:
        if self.text(name, 5000) and not re.fullmatch(r"https?://[!-~]+", self[name]):
            raise self.refusal(name, "not a valid URL.", code="url_invalid")
        return self[name]

    def nested(self, name: str) -> "Form":
        return Form(self[name] or {}, self.param(name))

    def each(self, name: str) -> list["Form"]:
        entries = enumerate(self[name] or ())
        return [Form(entry, f"{self.param(name)}[{n}]") for n, entry in entries]

    def metadata(self, held: Json | None = None) -> dict[str, str]:
        """`held` with the given metadata merged in. An empty value removes a key, or all."""
        if (given := self.given.get("metadata", {})) is None:
            return {}
        merged = {key: value for key, value in ((held or {}) | given).items() if value}
        if len(merged) > MAX_KEYS or any(
            len(key) > MAX_KEY_LENGTH or len(value or "") > MAX_VALUE_LENGTH
            for key, value in given.items()
        ):
            raise self.refusal(
                "metadata",
                f"at most {MAX_KEYS} keys of {MAX_KEY_LENGTH} characters,"
                f" with values of {MAX_VALUE_LENGTH}.",
            )
        return merged

    def edits(self, obj: Json, *names: str) -> Json:
        """What an update sets on `obj`: its merged metadata, and the named parameters."""
        return self.pick(*names) | {"metadata": self.metadata(obj["metadata"])}
