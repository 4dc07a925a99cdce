"""Synthesising without bundles, and reading the result."""

import json
import re

from aws_cdk import App, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk.assertions import Template as Assertions

from billhook.infra import StripeWebhooks

EMAIL = "ops@example.com"


def new_app(outdir=None, **context):
    return App(outdir=outdir, context={"aws:cdk:bundling-stacks": [], **context})


def new_hooks(stack_name="Shop", **settings):
    stack = Stack(new_app(), stack_name)
    return stack, StripeWebhooks(stack, "Billing", **{"mode": "test", **settings})


def function(stack, id, **properties):
    code = lambda_.Code.from_inline("def handler(event, context): pass")
    runtime = lambda_.Runtime.PYTHON_3_13
    return lambda_.Function(
        stack, id, code=code, runtime=runtime, handler="index.handler", **properties
    )


def warnings(scope):
    """The text of all that synth would print as warnings, without synthesising."""
    entries = [entry for each in scope.node.find_all() for entry in each.node.metadata]
    return "\n".join(entry.data for entry in entries if entry.type == "aws:cdk:warning")


def synthesised(stack):
    return Template(Assertions.from_stack(stack).to_json())


def flat(value):
    """A template's value as text, with `<Name>` where it refers to a resource."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(flat, parts))
        case {"Ref": id} | {"Fn::GetAtt": [id, "Arn"]}:
            return f"<{short(id)}>"
        case {"Fn::GetAtt": [id, attribute]}:
            return f"<{short(id)}.{attribute}>"
        case dict():
            return {name: flat(part) for name, part in value.items()}
    return value


def short(logical_id):
    return re.sub(r"^Billing(Storage|Functions|Alarms)?|[0-9A-F]{8}$", "", logical_id)


def as_list(value):
    return value if isinstance(value, list) else [value]


class Template:
    def __init__(self, document):
        self.document = document
        self.resources = document["Resources"]

    def all(self, kind):
        """The properties of each resource of a kind, by short name."""
        return {
            short(id): resource.get("Properties", {})
            for id, resource in self.resources.items()
            if resource["Type"] == f"AWS::{kind}"
        }

    def one(self, kind, containing=""):
        [found] = [each for name, each in self.all(kind).items() if containing in name]
        return found

    def environment(self, function):
        variables = self.all("Lambda::Function")[function]["Environment"]["Variables"]
        return {name: flat(value) for name, value in variables.items()}

    def statements(self, role):
        return self.all("IAM::Policy")[f"{role}DefaultPolicy"]["PolicyDocument"]["Statement"]

    def allowed(self, role):
        """The actions that a role has on each resource."""
        actions = {}
        for statement in self.statements(role):
            for resource in as_list(statement["Resource"]):
                actions.setdefault(flat(resource), set()).update(as_list(statement["Action"]))
        return actions

    def alarms(self):
        return {
            alarm["AlarmName"].partition(": ")[2]: alarm
            for alarm in self.all("CloudWatch::Alarm").values()
        }

    def deployment(self):
        return json.loads(flat(self.one("SSM::Parameter", "Parameter")["Value"]))
