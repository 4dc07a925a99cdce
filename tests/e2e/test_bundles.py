"""ministack lends a function its own packages, which could hide a gap in a bundle."""

import json
import subprocess
import sys

import pytest

from billhook.infra.bundle import FUNCTIONS
from tests.e2e.deployed import STACK_NAME

pytestmark = pytest.mark.xdist_group("e2e")

LOAD = """
import importlib, sys
sys.path.insert(0, sys.argv[1])
module, name = sys.argv[2].rsplit(".", 1)
assert callable(getattr(importlib.import_module(module), name))
"""


def shipped(stack, function):
    """The folder that `cdk deploy` zipped, and the function's configuration."""
    assembly = stack.aws.folder / "cdk.out"
    resources = json.loads((assembly / f"{STACK_NAME}.template.json").read_bytes())["Resources"]
    [folder] = [
        assembly / each["Metadata"]["aws:asset:path"]
        for each in resources.values()
        if f".{function}." in each.get("Properties", {}).get("Handler", "")
    ]
    name = stack.resource("AWS::Lambda::Function", function.title())
    return folder, stack.client("lambda").get_function_configuration(FunctionName=name)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_bundle_starts_with_nothing_inherited_and_nothing_to_compile(stack, function):
    folder, configuration = shipped(stack, function)
    files = set(folder.rglob("*"))

    subprocess.run(
        [sys.executable, "-I", "-S", "-c", LOAD, folder, configuration["Handler"]],
        env=stack.aws.environment | configuration["Environment"]["Variables"],
        check=True,
    )

    assert set(folder.rglob("*")) == files


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_bundle_holds_only_what_its_function_uses(stack, function):
    folder, _ = shipped(stack, function)

    def folders(path):
        return {each.name for each in (folder / path).iterdir() if each.is_dir()} - {"__pycache__"}

    assert folders("billhook/functions") == {function}
    assert not folders("billhook") & {"cli", "local", "infra"}
    assert folders("botocore/data") == FUNCTIONS[function].aws_services
    assert ("stripe" in folders(".")) == (function not in ("receiver", "publisher"))
