"""A call's request and answer, worked out from its Python signature."""

import inspect
from dataclasses import dataclass
from typing import Annotated, Any, Self, get_args
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

from billhook.client import Billing
from billhook.formats.api_calls import ApiCall, Service
from billhook.functions.api.failures import InvalidRequest
from billhook.selling import Seller

CLASSES: dict[Service, type] = {"billing": Billing, "seller": Seller}

# It goes into a header of Stripe's requests and into the tables' keys.
Account = Annotated[str, Meta(pattern=r"^acct_[A-Za-z0-9_]{1,250}$(?!\n)")]


class StripeObject(Struct):
    """One of Stripe's objects, with all the fields that Stripe gave."""

    id: str


class StripeSession(StripeObject):
    """A session of Stripe's, with all the fields that Stripe gave. Send the user to its `url`."""

    url: str | None


@dataclass(frozen=True)
class Operation:
    call: ApiCall
    description: str
    request: type[Struct]
    passes_on: bool
    """Whether further fields go to Stripe as they are."""
    answer: Any

    @classmethod
    def of(cls, call: ApiCall) -> Self:
        method = getattr(CLASSES[call.service], call.name)
        signature = inspect.signature(method)
        _, *parameters = signature.parameters.values()
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        request = msgspec.defstruct(
            f"{call.service}_{call.name}",
            list(map(_field, named)),
            kw_only=True,
            forbid_unknown_fields=True,
        )
        answer = _answer(signature.return_annotation)
        return cls(call, inspect.getdoc(method) or "", request, named != parameters, answer)

    def keywords(self, body: bytes) -> dict[str, Any]:
        """Return the keywords for the Python call. Raises `InvalidRequest`."""
        try:
            given = msgspec.json.decode(body or b"{}", type=dict[str, Any])
            names = self.request.__struct_fields__
            own = {n: value for n, value in given.items() if n in names or not self.passes_on}
            return given | msgspec.structs.asdict(msgspec.convert(own, self.request))
        except msgspec.ValidationError as error:
            raise InvalidRequest(f"{error}.") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidRequest(f"The body cannot be read as JSON: {error}.") from None


def _field(parameter: inspect.Parameter) -> tuple[str, Any] | tuple[str, Any, Any]:
    name, kind = parameter.name, parameter.annotation
    if name == "key":
        # It is never optional here, since HTTP clients repeat a request whose answer was lost.
        return name, str | int
    if name == "account":
        kind = Account | None
    elif UUID in get_args(kind):
        kind = str | int
    return (name, kind) if parameter.default is parameter.empty else (name, kind, parameter.default)


def _answer(annotation: Any) -> Any:
    """The SDK's classes are named as text, since only an app that sells imports the SDK."""
    if not isinstance(annotation, str):
        return annotation
    return StripeSession if annotation.endswith("Session") else StripeObject
