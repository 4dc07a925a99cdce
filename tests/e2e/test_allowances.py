"""Spending on the deployed stack, under `grant_spend` alone."""

import json

import pytest
from botocore.exceptions import ClientError

from billhook import Billing
from billhook.cli.app import run
from billhook.errors import AllowanceUnavailable
from rigs.ministack import eventually

pytestmark = pytest.mark.xdist_group("e2e")


def billing_as(stack, role):
    """It is given no catalog, so it must read the stack's under that role."""
    session = stack.aws.session(stack.outputs[f"{role}Arn"])
    return Billing(stack.deployment.state_table, session=session)


def test_a_pack_is_spent_by_the_app_and_explained_and_erased_by_an_operator(
    stack, monkeypatch, capsys
):
    billing = billing_as(stack, "Spender")
    stack.stripe.take_events()
    stack.stripe.platform.checkout(reference="u_spender", prices=["pack"])
    assert set(stack.stripe.deliver(stack.deployment.webhook_url)) == {200}
    eventually(lambda: billing.balance("u_spender", "credits").extra)

    assert billing.spend("u_spender", "credits", 10, key="a").remaining == 43
    assert billing.spend("u_spender", "credits", 10, key="a").repeated
    assert not billing.spend("u_spender", "credits", 44, key="b")
    assert billing.give_back("u_spender", "credits", key="a", amount=2).extra == 45
    assert billing.top_up("u_spender", "credits", 5, key="gift").extra == 50

    for name, value in stack.operator.items():
        monkeypatch.setenv(name, value)

    def billhook(*words):
        assert run([*words, "--env", "e2e", "--json"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    def keys_of_use():
        return {each["key"] for each in billhook("export", "use") if each["user_id"] == "u_spender"}

    assert billhook("explain", "u_spender")[0][0]["balances"]["credits"]["extra"] == 50
    assert keys_of_use() == {None, "a", "gift"}
    billhook("erase", "u_spender", "--yes")
    assert keys_of_use() == set()
    assert billing.balance("u_spender", "credits").extra == 0


def test_a_spender_can_neither_write_state_nor_scan_and_a_reader_cannot_spend(stack):
    dynamodb = stack.aws.session(stack.outputs["SpenderArn"]).client("dynamodb")
    state = stack.deployment.state_table
    row = {"pk": {"S": "user#-#u_forged"}, "sk": {"S": "-"}}
    for refused in (
        lambda: dynamodb.put_item(TableName=state, Item=row),
        lambda: dynamodb.transact_write_items(
            TransactItems=[{"Put": {"TableName": state, "Item": row}}]
        ),
        lambda: dynamodb.scan(TableName=state),
        lambda: dynamodb.scan(TableName=f"{state}-usage"),
    ):
        with pytest.raises(ClientError, match="AccessDenied"):
            refused()
    with pytest.raises(AllowanceUnavailable, match="grant_spend"):
        billing_as(stack, "Reader").spend("u_reader", "credits", key="a")
