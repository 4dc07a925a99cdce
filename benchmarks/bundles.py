"""The bundles that Lambda would run, and a first invocation of one in a fresh process."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, cast

from uv import find_uv_bin

from benchmarks.design import Design
from benchmarks.sizes import sized
from billhook.infra import bundle

THIS_PYTHON = cast("bundle.Runtime", f"python3.{sys.version_info.minor}")
RUNTIME: bundle.Runtime = sized("python3.13", tiny=THIS_PYTHON)
BASELINE_PACKAGES = ("boto3", "stripe")
ZIP_DATE = 315_532_800
"""CDK dates every file in a zip 1980, which voids ordinary bytecode."""
HERE = Path(__file__).parent


class Invocation(NamedTuple):
    answer: Any
    seconds: float
    peak_megabytes: float


def runtime_python() -> str:
    if sys.platform != "linux":
        raise SystemExit("The benchmarks run Lambda's bundles, whose wheels need Linux.")
    if not (python := bundle.find_python(RUNTIME)):
        raise SystemExit(
            f"The benchmarks need {RUNTIME}, the version that Lambda runs. Install it, "
            f"for example with `.venv/bin/uv python install {RUNTIME.removeprefix('python')}`."
        )
    return python


def shipped(function: str, folder: Path) -> Path:
    """What `cdk deploy` ships, for this machine's processor."""
    runtime_python()
    folder.mkdir()
    architecture: bundle.Architecture = "x86_64" if platform.machine() == "x86_64" else "arm64"
    bundle.build(function, folder, architecture=architecture, runtime=RUNTIME)
    return _dated(folder)


def baseline(folder: Path) -> Path:
    """Install the baseline with the same versions as billhook, and precompile it as billhook is."""
    pins = [f"{name}=={version(name)}" for name in BASELINE_PACKAGES]
    pip = [find_uv_bin(), "pip", "install", "--python", runtime_python(), "--quiet"]
    result = subprocess.run([*pip, "--target", str(folder), *pins], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"Could not install the baseline's packages:\n{result.stderr}")
    shutil.copytree(HERE / "baseline", folder / "benchmarks/baseline")
    options = ["-q", "-f", "-j", "0", "--invalidation-mode", "unchecked-hash"]
    subprocess.run([runtime_python(), "-I", "-m", "compileall", *options, folder], check=True)
    return _dated(folder)


def invoke(folder: Path, design: Design, function: str, event: object) -> Invocation:
    """`-B` makes the bundle read-only to Python, and `-I -S` hide all other packages."""
    module = design.modules.format(function)
    command = [runtime_python(), "-B", "-I", "-S", str(HERE / "runtime.py"), str(folder), module]
    payload = json.dumps(event, default=str)
    # The monotonic clock is the same in both processes, so the exit is left out.
    began = time.monotonic()
    result = subprocess.run(
        command, input=payload, env=design.environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    answer, answered, kilobytes = json.loads(result.stdout.splitlines()[-1])
    return Invocation(answer, answered - began, kilobytes / 1024)


def _dated(folder: Path) -> Path:
    for path in folder.rglob("*"):
        os.utime(path, (ZIP_DATE, ZIP_DATE))
    return folder
