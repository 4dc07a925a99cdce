import io
import json
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from botocore.loaders import create_loader

from billhook.cli.app import run
from billhook.cli.target import Target
from billhook.formats.schema import usage_table
from billhook.local import dev_file
from billhook.local.server import serve
from billhook.system.clock import Clock
from tests.cli.stacks import answer, cloudformation, describe


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def aws_models():
    return create_loader()


@pytest.fixture
def cli(capsys, monkeypatch, aws_models):
    """Runs a command with no terminal. None may print a secret."""
    monkeypatch.setattr("sys.stdin", io.StringIO())
    # Each command makes a session, which would spend most of the test's time parsing these again.
    monkeypatch.setattr("botocore.session.create_loader", lambda _: aws_models)
    monkeypatch.setattr("billhook.cli.target.STRIPE_REQUESTS_PER_SECOND", 1000)

    def cli(*arguments):
        capsys.readouterr()
        ran = Ran(run(list(arguments)), *capsys.readouterr())
        for word in (ran.out + ran.err).split():
            assert not (word.startswith(("whsec_", "sk_", "rk_")) and len(word) > 12)
        return ran

    return cli


@pytest.fixture
def at_terminal(monkeypatch):
    """Makes the next command's input a terminal, at which these are typed."""

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def at_terminal(answer="", *, hidden=""):
        monkeypatch.setattr("sys.stdin", Terminal(answer))
        monkeypatch.setattr("getpass.getpass", lambda prompt: hidden)

    return at_terminal


@pytest.fixture
def announce(tmp_path, monkeypatch):
    """Makes a pipeline this folder's `billhook dev`."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def announce(hook):
            url = hook.pipeline.emulator.url
            dev = dev_file.Dev(aws_endpoint_url=url, deployment=hook.deployment)
            stack.enter_context(dev_file.announcing(dev))
            return hook

        yield announce


@pytest.fixture
def local(hook, announce, cli):
    """Runs a command with `--env local`, where real AWS is an address that answers nothing."""
    announce(hook)
    return lambda *arguments: cli(*arguments, "--env", "local")


@pytest.fixture
def stacks(monkeypatch):
    """The account's stacks, each with the values of its outputs."""
    stacks = {}
    with serve(cloudformation(stacks)) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDFORMATION", url)
        yield stacks


@pytest.fixture
def prod(hook, cli, stacks, before_aws, monkeypatch):
    """Runs a command with `--env prod`: the same pipeline, as a stack with no secret set yet."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", hook.pipeline.emulator.url)
    monkeypatch.setattr(Clock, "sleep", lambda _, seconds: hook.clock.sleep(seconds))
    # moto lacks this call.
    before_aws["GetAccountSettings"] = answer(AccountLimit={"ConcurrentExecutions": 1000})
    hook.client("dynamodb").update_continuous_backups(
        TableName=usage_table(hook.deployment.state_table),
        PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": True},
    )
    stacks["Billhook-prod"] = [hook.url, describe(hook)]
    for secret_id in (hook.deployment.signing_secret_id, hook.deployment.api_key_secret_id):
        hook.set_secret(secret_id, '{"note":"Not set yet.","placeholder":"abc"}')
    return lambda *arguments: cli(*arguments, "--env", "prod")


@pytest.fixture
def connect(hook, prod, monkeypatch):
    """Runs `connect` with the account's key in the environment."""

    def connect(*flags):
        with monkeypatch.context() as patch:
            patch.setenv("STRIPE_SECRET_KEY", hook.stripe.api_key)
            return prod("connect", *flags)

    return connect


@pytest.fixture
def before_aws(monkeypatch):
    """By AWS operation, what happens ahead of each call. An action's result is AWS's answer."""
    actions, make = {}, Target.client

    def client(self, *arguments):
        made = make(self, *arguments)
        made.meta.events.register(
            "before-call", lambda model, **_: actions.get(model.name, lambda: None)()
        )
        return made

    monkeypatch.setattr(Target, "client", client)
    return actions
