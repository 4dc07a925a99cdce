import re
import runpy
from pathlib import Path

import pytest

from shop import CHANGES
from tests.infra.templates import flat, new_app, synthesised

pytestmark = pytest.mark.xdist_group("cdk")

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_examples_stack_wires_up_its_handler(tmp_path, monkeypatch):
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("aws_cdk.App", new_app)
    template = synthesised(runpy.run_path(str(EXAMPLES / "stack.py"))["stack"])

    functions = template.all("Lambda::Function")
    sent = {
        functions[flat(rule["Targets"][0]["Arn"]).strip("<>")]["Handler"]: pattern["detail-type"]
        for rule in template.all("Events::Rule").values()
        if (pattern := rule.get("EventPattern"))
    }
    assert sent == {"shop.billing.remind": sorted(CHANGES)}
    assert "secretsmanager" not in str(template.allowed("HandlerServiceRole"))

    needed = re.findall(r'environ.get\("(\w+)"', (EXAMPLES / "shop/store.py").read_text())
    assert functions["Handler"]["Environment"]["Variables"].keys() == {"BILLHOOK_TABLE", *needed}
    assert "<State>" in template.allowed("HandlerServiceRole")
    assert {"<State>", "<Checkout>"} < template.allowed("Web").keys()
