"""Setting the scene for a command, and looking at what it left."""

import re
from pathlib import Path
from types import SimpleNamespace

import msgspec
from werkzeug import Request, Response

from billhook.aws.secrets import signing_secrets
from billhook.formats.deployment import deployment_parameter
from billhook.stripe.api import StripeApi
from billhook.stripe.endpoints import create_endpoint

ESCAPES = "\x1b[2J\x1b]0;owned\x07[bold red]x[/bold red] :smile: \x9b31m\u202e\n"
AS_TEXT = r"\x1b[2J\x1b]0;owned\x07[bold red]x[/bold red] :smile: \x9b31m\u202e\n"


def cloudformation(stacks):
    """DescribeStacks over HTTP. moto's needs packages that nothing else here does."""

    @Request.application
    def app(request):
        outputs = stacks.get(request.form["StackName"])
        if outputs is None or "/us-east-1/" not in request.headers["Authorization"]:
            error = "<Error><Code>ValidationError</Code><Message>No stack.</Message></Error>"
            return Response(f"<ErrorResponse>{error}</ErrorResponse>", 400)
        members = "".join(f"<member><OutputValue>{text}</OutputValue></member>" for text in outputs)
        stack = f"<Stacks><member><Outputs>{members}</Outputs></member></Stacks>"
        return Response(f"<Answer><DescribeStacksResult>{stack}</DescribeStacksResult></Answer>")

    return app


def describe(hook, **changes):
    """Store the deployment's description with changes, and return the parameter's name."""
    deployment = msgspec.structs.replace(hook.deployment, **changes)
    name, value = deployment_parameter(deployment.state_table), msgspec.json.encode(deployment)
    hook.client("ssm").put_parameter(Name=name, Value=value.decode(), Type="String", Overwrite=True)
    return name


def documented_reads(need):
    """The permissions that the manual says a key must read, in the row for this need."""
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    [names] = re.findall(rf"^\| {need} \| read (.+) \|$", manual, re.M)
    return names.split(", ")


def documented(need):
    """The same, as the simulated Stripe names them."""
    other = {"Charges and Refunds": "charges", "Payment Disputes": "disputes"}
    return {other.get(name, name.lower().replace(" ", "_")) for name in documented_reads(need)}


def answer(**body):
    return lambda: (SimpleNamespace(status_code=200), body)


def refused(code):
    return SimpleNamespace(status_code=400), {"Error": {"Code": code, "Message": "Not for you."}}


def denied():
    return refused("AccessDeniedException")


def killed():
    raise SystemExit


def stored(hook, secret_id):
    return hook.client("secretsmanager").get_secret_value(SecretId=secret_id)["SecretString"]


def stored_secrets(hook):
    return set(signing_secrets(stored(hook, hook.deployment.signing_secret_id)))


def endpoints(hook):
    return list(hook.stripe.endpoints.values())


def endpoint_by_hand(hook, *, url=None, connect=False, thin=False):
    api = StripeApi(
        lambda: hook.stripe.api_key,
        hook.deployment.stripe_api,
        reads_per_second=1000,
        clock=hook.clock,
    )
    made, _ = create_endpoint(
        api,
        url or hook.url,
        thin=thin,
        connect=connect,
        enabled_events=["v1.invoice.paid" if thin else "*"],
    )
    return hook.stripe.endpoints[made.id]


def delivered(hook, account=None):
    """The answers to a new event from Stripe, once the receiver's cache has run out."""
    hook.clock.skip(seconds=61)
    hook.stripe.take_events()
    (account or hook.account).checkout()
    return hook.stripe.deliver_to_endpoints()


def dead_order(hook, account=None):
    """The event of a purchase that Stripe gave 404 for until it was dead-lettered."""
    session = (account or hook.account).checkout()
    hook.stripe.faults.missing.add(session)
    [event] = hook.stripe.take_events()
    hook.play([event])
    return event
