"""The stack's copy of the catalog, which its functions, `Billing` and the CLI all read."""

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from billhook.formats.catalog import Catalog
from billhook.formats.deployment import catalog_parameter, to_parts
from billhook.infra.grants import allow


class StackCatalog:
    def __init__(self, scope: Construct, catalog: Catalog, state_table: str) -> None:
        self.parts = [
            ssm.StringParameter(
                scope,
                f"Catalog{number}",
                parameter_name=catalog_parameter(state_table, number),
                simple_name=False,
                string_value=part,
            )
            for number, part in enumerate(to_parts(catalog))
        ]
        # A reader learns that there is no further part by asking for it.
        names = (catalog_parameter(state_table, n) for n in range(len(self.parts) + 1))
        self._arns = [
            Stack.of(scope).format_arn(service="ssm", resource=f"parameter{name}") for name in names
        ]

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        return allow(grantee, ["ssm:GetParameter"], self._arns)

    def give_to(self, *functions: lambda_.Function) -> None:
        """Let functions read it as they start, and have a deploy update it before them."""
        for function in functions if self.parts else ():
            self.grant_read(function)
            assert function.node.default_child
            function.node.default_child.node.add_dependency(*self.parts)
