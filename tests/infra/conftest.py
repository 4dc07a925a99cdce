"""Tests here share the `cdk` xdist group, so that each fixture is made once."""

import json
import runpy
from pathlib import Path

import pytest

from tests.infra.templates import EMAIL, Template, new_app

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    """The folder that app.py makes of cdk.json, run as the CDK CLI runs it but without bundles."""
    folder = tmp_path_factory.mktemp("assembly")
    context = json.loads((ROOT / "cdk.json").read_bytes())["context"]
    context["environments"]["prod"]["alarm_email"] = EMAIL
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aws_cdk.App", lambda: new_app(str(folder), **context))
        runpy.run_path(str(ROOT / "app.py"))
    return folder


@pytest.fixture(scope="session")
def prod(assembly):
    return Template(json.loads((assembly / "Billhook-prod.template.json").read_bytes()))


@pytest.fixture(scope="session")
def dev(assembly):
    return Template(json.loads((assembly / "Billhook-dev.template.json").read_bytes()))
