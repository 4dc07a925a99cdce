"""The CDK app: a stack for each environment in cdk.json, checked by cdk-nag."""

import sys

from aws_cdk import App, Validations
from cdk_nag import AwsSolutionsChecks

from billhook.errors import InvalidSetting
from billhook.infra.stack import add_stacks

app = App()
try:
    add_stacks(app)
except InvalidSetting as error:
    sys.exit(str(error))
Validations.of(app).add_plugins(AwsSolutionsChecks(app))
app.synth()
