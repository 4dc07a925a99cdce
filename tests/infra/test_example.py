import re
import runpy
from pathlib import Path

import pytest

from tests.infra.templates import flat, new_app, synthesised

pytestmark = pytest.mark.xdist_group("cdk")

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_app_wires_up_its_handlers(tmp_path, monkeypatch):
    (tmp_path / "build/handlers").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("aws_cdk.App", new_app)
    template = synthesised(runpy.run_path(str(EXAMPLES / "cdk_app.py"))["stack"])

    functions = template.all("Lambda::Function")
    routes = {
        functions[flat(rule["Targets"][0]["Arn"]).strip("<>")]["Handler"]: rule["EventPattern"][
            "detail-type"
        ]
        for rule in template.all("Events::Rule").values()
        if "EventPattern" in rule
    }
    assert routes == {
        "fulfil_order.handler": ["order.paid"],
        "dunning.handler": ["invoice.payment_failed"],
    }
    for module in ("fulfil_order", "dunning"):
        source = (EXAMPLES / f"{module}.py").read_text()
        needed = set(re.findall(r'environ\["(\w+)"\]', source))
        assert needed <= template.environment(module.replace("_", "")).keys()
    assert "<State>" in template.allowed("dunningServiceRole")
    assert {"<State>", "<Checkout>"} < template.allowed("Web").keys()
