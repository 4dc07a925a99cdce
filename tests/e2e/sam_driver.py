"""Runs in SAM's own environment: its template reader, router and variables, without its Docker.

Usage: sam_driver.py TEMPLATE ENV_FILE PYTHON, with a JSON list of steps on standard input.
"""

import json
import subprocess
import sys
from io import StringIO
from pathlib import Path

from samcli.commands.local.lib.local_lambda import LocalLambdaRunner
from samcli.lib.providers.api_provider import ApiProvider
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
from samcli.lib.utils.stream_writer import StreamWriter
from samcli.local.apigw.local_apigw_service import LocalApigwService

template, env_file, python = sys.argv[1:]

CALL_HANDLER = """
import importlib, json, sys, types
module, name = sys.argv[1].rsplit(".", 1)
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 60_000)
print(json.dumps(getattr(importlib.import_module(module), name)(json.load(sys.stdin), context)))
"""


class ProcessInsteadOfContainer:
    def invoke(self, config, event, *__, stdout, **_):
        module = config.handler.rpartition(".")[0]
        assert Path(config.code_abs_path, module.replace(".", "/") + ".py").is_file()
        # The installed package stands in for the bundle, which is for another Python.
        result = subprocess.run(
            [python, "-I", "-c", CALL_HANDLER, config.handler],
            env=config.env_vars.resolve(),
            input=event,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        stdout.write_str(result.stdout.splitlines()[-1])


stacks, _ = SamLocalStackProvider.get_stacks(template)
folder = str(Path(template).parent)
runner = LocalLambdaRunner(
    ProcessInsteadOfContainer(),
    SamFunctionProvider(stacks),
    cwd=folder,
    real_path=folder,
    env_vars_values=json.loads(Path(env_file).read_bytes()),
)
service = LocalApigwService(ApiProvider(stacks, cwd=folder).api, runner)
service.create()


def post(path, body, signature):
    headers = {"Content-Type": "application/json; charset=utf-8", "Stripe-Signature": signature}
    return service._app.test_client().post(path, data=body.encode(), headers=headers).status_code


def invoke(function, event):
    output = StringIO()
    runner.invoke(function, event, stdout=StreamWriter(output))
    return json.loads(output.getvalue())


commands = {"post": post, "invoke": invoke}
print(json.dumps([commands[command](*arguments) for command, *arguments in json.load(sys.stdin)]))
