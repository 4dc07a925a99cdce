"""`billhook connect`: store the key and set up the endpoint. A repeat finishes a broken run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Literal, NamedTuple, get_args

from botocore.exceptions import BotoCoreError, ClientError
from cyclopts import Parameter
from msgspec import Struct

from billhook.aws.secrets import api_key
from billhook.cli.event_types import unsendable_types, wanted_types
from billhook.cli.exits import NEEDS_ATTENTION, OK, Misuse, aws_trouble
from billhook.cli.keyring import FINGERPRINT, MADE_BY, Keyring, store_fingerprint
from billhook.cli.output import note, say, show_json, show_table
from billhook.cli.permissions import HOW_TO_ALLOW, lacking_permissions
from billhook.cli.prompts import ask_api_key, confirm
from billhook.cli.selling_key import SELLING_KEY_VARIABLE, fault_of
from billhook.cli.target import NO_FLAGS, Common, Target, find_deployed
from billhook.cli.typed import Yes
from billhook.errors import (
    BillhookError,
    SecretNotSet,
    StripeFailure,
    StripeKeyRefused,
    StripeRequestInvalid,
)
from billhook.formats.cursors import EndpointCursor
from billhook.formats.routes import THIN_PREFIX
from billhook.formats.settings import Mode
from billhook.stripe import endpoints as stripe_endpoints
from billhook.stripe.api import StripeApi
from billhook.stripe.endpoints import Endpoint

Action = Literal["created", "updated", "unchanged", "deleted"]


class Done(Struct):
    id: str
    thin: bool
    connect: bool
    action: Action


class Plan(NamedTuple):
    thin: bool
    kept: dict[bool, Endpoint | None]
    """The endpoint for connected accounts (True) and for your own (False). None: create it."""
    surplus: list[tuple[Endpoint, str]]
    """The endpoints to delete, each with the reason."""


def connect(
    *,
    thin: Annotated[bool | None, Parameter(help="Thin events, or snapshots.")] = None,
    connect: Annotated[bool | None, Parameter(help="Connected accounts' events too.")] = None,
    selling_key: Annotated[
        bool, Parameter(negative=(), help="Only store the key with which the HTTP API sells.")
    ] = False,
    yes: Yes = False,
    common: Common = NO_FLAGS,
) -> int:
    """Store the API key, set up Stripe's endpoint and store its signing secret.

    The key comes from STRIPE_SECRET_KEY or a prompt, or else stays as stored. What no flag names
    stays as it is. It exits with 3 if the key may not read all that the stack needs.
    A selling key comes from STRIPE_SELLING_KEY or a prompt.
    """
    target = find_deployed(common)
    if selling_key:
        if (thin, connect) != (None, None):
            raise Misuse("--selling-key leaves the endpoint alone. Give it no other flag.")
        return _store_selling_key(target, yes=yes, as_json=common.json)
    deployment = target.deployment
    stored_key = _any_key(target.secret(deployment.api_key_secret_id))
    key = ask_api_key(deployment.mode, stored_key)
    api = target.stripe(key)
    endpoints = stripe_endpoints.list_endpoints(api)
    ours = [each for each in endpoints if each.url in deployment.webhook_urls]
    keyring, cursor = Keyring(target, endpoints), target.cursors.get(EndpointCursor)
    if thin or cursor.thin:
        # The list passes over thin endpoints that the key may not see, and one could be left on.
        api.get(object, stripe_endpoints.THIN_ENDPOINTS, limit=1)
    plan = _plan(ours, keyring, _style(ours, cursor) if thin is None else thin, connect)
    lacking = lacking_permissions(api, entitlements=deployment.entitlements, thin=plan.thin)

    risks = [f"This deletes the endpoint {each.id}: {why}." for each, why in plan.surplus]
    risks += [
        f"This moves the endpoint {each.id} to {deployment.webhook_url}, which must already work."
        for each in plan.kept.values()
        if each and each.url != deployment.webhook_url
    ]
    if stored_key not in (None, key):
        risks.append("This replaces the stored API key with a different one.")
        if lacking:
            risks.append(f"The new key may not read {lacking}.")
        if cursor.seen and not ours:
            risks.append("The new key sees no endpoint for this stack: is it another account's?")
    if risks:
        confirm(" ".join(risks), yes=yes)

    if key != stored_key:
        target.put_secret(deployment.api_key_secret_id, key)
    with _naming_refused_type(target, plan.thin):
        done = [
            _update(target, api, keyring, kept) if kept else _create(target, api, plan.thin, scope)
            for scope, kept in plan.kept.items()
        ]
    # Last, so that no event falls between two endpoints.
    for each, _ in plan.surplus:
        stripe_endpoints.delete_endpoint(api, each)
        done.append(_done(each, "deleted"))
    target.cursors.put(EndpointCursor(seen=True, thin=plan.thin))

    if left_out := unsendable_types(deployment, thin=plan.thin):
        note(f"Only a thin endpoint can send {', '.join(left_out)}. To forward it, pass --thin.")
    if common.json:
        url = deployment.webhook_url
        show_json({"webhook_url": url, "key_changed": key != stored_key, "endpoints": done})
    else:
        _show(target, done)
    if lacking:
        note(f"Events will fail, since the key may not read {lacking}. {HOW_TO_ALLOW}")
    return NEEDS_ATTENTION if lacking else OK


def _store_selling_key(target: Target, *, yes: bool, as_json: bool) -> int:
    secret_id = target.deployment.selling_key_secret_id
    if not secret_id:
        raise Misuse("This stack does not sell. Deploy it with api and selling_key_secret first.")
    stored_key = _any_key(target.secret(secret_id))
    key = ask_api_key(target.deployment.mode, stored_key, SELLING_KEY_VARIABLE)
    if fault := fault_of(target, key):
        raise BillhookError(f"{fault} Nothing was changed.")
    if key != stored_key:
        if stored_key:
            confirm("This replaces the stored selling key with a different one.", yes=yes)
        target.put_secret(secret_id, key)
    if as_json:
        show_json({"key_changed": key != stored_key})
    else:
        say("The selling key is stored. The HTTP API uses it within a minute.")
    return OK


def _any_key(text: str) -> str | None:
    for mode in get_args(Mode):
        with suppress(SecretNotSet, StripeKeyRefused):
            return api_key(text, mode)
    return None


def _style(ours: list[Endpoint], cursor: EndpointCursor) -> bool:
    styles = {each.thin for each in [each for each in ours if each.enabled] or ours}
    if len(styles) > 1:
        raise Misuse("There are thin and snapshot endpoints. Keep one: pass --thin or --no-thin.")
    return styles.pop() if styles else cursor.thin


def _plan(ours: list[Endpoint], keyring: Keyring, thin: bool, connect: bool | None) -> Plan:
    if connect is None:
        connect = any(each.connect for each in ours)
    plan = Plan(thin, dict.fromkeys([False, True] if connect else [False]), [])
    for each in sorted(ours, key=lambda each: (not keyring.of(each), not each.enabled)):
        if each.connect not in plan.kept:
            why = "connected accounts' events are no longer wanted"
        elif each.thin != thin:
            why = "one of the other style takes its place"
        elif plan.kept[each.connect]:
            why = "it doubles another"
        elif keyring.lacks(each):
            why = (
                "its signing secret is not stored, so a new one takes its place "
                "(to keep it, give its secret to `billhook rotate-secret`)"
            )
        else:
            plan.kept[each.connect] = each
            continue
        plan.surplus.append((each, why))
    return plan


@contextmanager
def _naming_refused_type(target: Target, thin: bool) -> Iterator[None]:
    """Turn Stripe's refusal of `enabled_events[N]` into an error that names that type."""
    try:
        yield
    except StripeRequestInvalid as error:
        types, forwarded = (
            wanted_types(target.deployment, thin=thin),
            target.deployment.forward_events,
        )
        style, other = ("thin", "--no-thin") if thin else ("snapshot", "--thin")
        if place := re.fullmatch(r"enabled_events[\[.](\d+)\]?", error.param or ""):
            name = types[int(place[1])].removeprefix(THIN_PREFIX)
            cause = f"Stripe does not know {name} as a {style} event."
        elif forwarded and error.param in (None, "enabled_events"):
            cause = f"{error} Stripe may not know one of {', '.join(forwarded)} as a {style} event."
        else:
            raise
        raise BillhookError(
            f"{cause} Correct forward_events and deploy, "
            f"or try the other style with {target.command(f'connect {other}')}."
        ) from None


def _create(target: Target, api: StripeApi, thin: bool, connect: bool) -> Done:
    deployment = target.deployment
    endpoint, secret = stripe_endpoints.create_endpoint(
        api,
        deployment.webhook_url,
        thin=thin,
        connect=connect,
        enabled_events=wanted_types(deployment, thin=thin),
        description=f"billhook: {deployment.name}",
        # If this process dies now, the mark tells the next one that the secret was never stored.
        metadata={MADE_BY: deployment.name},
    )
    try:
        keyring = Keyring(target)
        keyring.add(endpoint, secret)
        keyring.save()
    except (BotoCoreError, ClientError) as error:
        with suppress(StripeFailure):
            stripe_endpoints.delete_endpoint(api, endpoint)
        raise BillhookError(
            f"The new endpoint's secret could not be stored. {aws_trouble(error)} "
            f"Fix that, and run {target.command('connect')} again."
        ) from None
    store_fingerprint(api, endpoint, secret)
    if not (thin or endpoint.api_version):
        note(f"Stripe would not pin {endpoint.id} to an API version. Your default works as well.")
    return _done(endpoint, "created")


def _update(target: Target, api: StripeApi, keyring: Keyring, endpoint: Endpoint) -> Done:
    types = wanted_types(target.deployment, thin=endpoint.thin)
    action: Action = "unchanged"
    if set(endpoint.enabled_events) != set(types):
        stripe_endpoints.update_endpoint(api, endpoint, enabled_events=types)
        action = "updated"
    if endpoint.url != target.deployment.webhook_url:
        stripe_endpoints.move_endpoint(api, endpoint, target.deployment.webhook_url)
        action = "updated"
    if not endpoint.enabled:
        stripe_endpoints.enable_endpoint(api, endpoint)
        action = "updated"
    if FINGERPRINT not in endpoint.metadata and (secrets := keyring.of(endpoint)):
        store_fingerprint(api, endpoint, secrets[-1])
        action = "updated"
    return _done(endpoint, action)


def _done(endpoint: Endpoint, action: Action) -> Done:
    return Done(endpoint.id, endpoint.thin, endpoint.connect, action)


def _show(target: Target, done: list[Done]) -> None:
    rows = [
        (
            each.id,
            "thin" if each.thin else "snapshot",
            "connected accounts" if each.connect else "your account",
            each.action,
        )
        for each in done
    ]
    show_table(("Endpoint", "Style", "Events of", "Action"), rows)
    say(f"Stripe sends to {target.deployment.webhook_url}. Check with {target.command('doctor')}.")
