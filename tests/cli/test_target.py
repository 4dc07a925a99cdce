import json
import subprocess
import sys

import pytest

from billhook import __version__
from tests.cli.stacks import denied, describe


@pytest.mark.parametrize("flags", [(), ("--env", "a", "--stack", "b")])
def test_a_command_needs_exactly_one_deployment(cli, flags):
    ran = cli("doctor", *flags)
    assert ran.code == 2
    assert "--env NAME or --stack NAME" in ran.err


def test_a_missing_stack_is_named_with_the_region_looked_in(prod, cli, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    ran = prod("events", "list")
    assert ran.code == 1
    assert "no stack Billhook-prod in eu-west-1" in ran.err
    assert cli("events", "list", "--stack", " Billhook-prod ", "--region", "us-east-1").code == 0


def test_a_stack_with_two_deployments_asks_which(hook, prod, cli, stacks):
    names = describe(hook, name="Shop/Eu"), describe(hook, name="Shop/Us", state_table="us")
    stacks["Shop"] = names

    ran = cli("events", "list", "--stack", "Shop")

    assert ran.code == 2
    assert "--stack Shop/Eu or --stack Shop/Us" in ran.err
    assert "Shop/Eu:" in cli("doctor", "--stack", "Shop/Eu").out


def test_a_stack_that_is_not_billhooks_is_said_to_be(hook, prod, cli, stacks):
    stacks["Empty"] = []
    hook.client("ssm").put_parameter(Name="/billhook/odd", Value="{}", Type="String")
    stacks["Odd"] = ["/billhook/odd"]

    assert "has no StripeWebhooks" in cli("doctor", "--stack", "Empty").err
    assert "description cannot be read" in cli("doctor", "--stack", "Odd").err


@pytest.mark.parametrize(
    ("described", "said"),
    [
        ({}, "0.2.0 or older. Deploy the stack"),
        ({"version": "0.2.9"}, "0.2.9. Deploy the stack"),
        ({"version": "10.0.0"}, "10.0.0. Install billhook 10.0.0"),
    ],
)
def test_no_command_works_on_a_stack_of_another_release(hook, prod, described, said):
    value = json.dumps({"name": "Billhook-prod/Billing", **described})
    hook.client("ssm").put_parameter(Name=describe(hook), Value=value, Overwrite=True)
    ran = prod("erase", "u_1", "--yes")
    assert ran.code == 1
    assert f"This command is {__version__}, but the stack is {said}" in ran.err


@pytest.mark.parametrize(
    ("unset", "flags", "advice"),
    [
        (("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), (), "No AWS credentials"),
        (("AWS_DEFAULT_REGION",), (), "Pass --region"),
        ((), ("--profile", "nobody"), "(nobody) could not be found"),
    ],
)
def test_an_aws_setup_that_is_lacking_gets_one_line(prod, monkeypatch, unset, flags, advice):
    for name in unset:
        monkeypatch.delenv(name)
    ran = prod("events", "list", *flags)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert advice in ran.err


def test_a_refusal_by_aws_names_the_operation(prod, before_aws):
    before_aws["Query"] = denied
    ran = prod("events", "list")
    assert ran.code == 1
    assert "Query with AccessDeniedException" in ran.err


def test_local_needs_a_running_dev(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No `billhook dev` is running" in cli("doctor", "--env", "local").err


def test_local_ignores_the_users_aws_profile(local, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "production")
    assert local("events", "list", "--json").json == []


@pytest.mark.parametrize("command", ["connect", "rotate-secret"])
def test_secrets_are_not_for_local(cli, command):
    assert cli(command, "--env", "local").code == 2


def test_the_commands_load_neither_moto_nor_the_functions():
    simple = "changes connect dlq erase events export reconcile rotate_secret"
    modules = [f"billhook.cli.commands.{name}" for name in simple.split()]
    modules += [f"billhook.cli.{name}.command" for name in ("doctor", "explain", "link")]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "billhook.cli.target" in loaded
    assert not {"moto", "billhook.functions"} & set(loaded)
