"""An earlier release really runs for a day on this one's tables, and then this one is back."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from billhook.formats import settings
from billhook.local.event_sources import QueueSource
from tests.released import source


@contextmanager
def rolled_back(hook, release, folder):
    """In this block the receiver, the consumer and the reconciler are that release's."""
    pipeline = hook.pipeline
    environment = {**os.environ, "AWS_ENDPOINT_URL": pipeline.emulator.url}
    for kind in (settings.ReceiverSettings, settings.ConsumerSettings, settings.ReconcilerSettings):
        environment |= settings.to_environment(pipeline.settings(kind))
    command = [sys.executable, str(Path(__file__).with_name("older_release.py"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    cwd = source.extract(release, folder)
    with subprocess.Popen(command, cwd=cwd, env=environment, **pipes) as older:

        def call(name, event, context=None):
            print(json.dumps([name, event, hook.clock.skipped.total_seconds()]), file=older.stdin)
            return json.loads(older.stdout.readline())

        pipeline.receiver = partial(call, "receiver")
        pipeline.reconciler = partial(call, "reconciler")
        pipeline.messages = QueueSource(pipeline.queue, partial(call, "consumer"))
        pipeline.bulk = QueueSource(pipeline.bulk_queue, partial(call, "consumer"))
        yield
    pipeline.configure(pipeline.options)
