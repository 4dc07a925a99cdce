"""A function's Lambda bundle: this package's own source, and wheels pinned by hash. No Docker."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from uv import find_uv_bin

from billhook.errors import BillhookError

Architecture = Literal["arm64", "x86_64"]
Runtime = Literal["python3.11", "python3.12", "python3.13", "python3.14"]

PINS = Path(__file__).parent / "pins"
NOT_FOR_LAMBDA = {"__main__", "cli", "functions", "infra", "local", "simulator", "testing"}


class Needs(NamedTuple):
    pins: Path
    aws_services: set[str]


FUNCTIONS = {
    "receiver": Needs(PINS / "lean.txt", {"secretsmanager", "sqs"}),
    "consumer": Needs(PINS / "stripe.txt", {"dynamodb", "secretsmanager", "sqs", "ssm"}),
    "checkout": Needs(PINS / "stripe.txt", {"dynamodb", "secretsmanager", "ssm"}),
    "reconciler": Needs(PINS / "stripe.txt", {"dynamodb", "secretsmanager", "sqs", "ssm"}),
    "api": Needs(PINS / "stripe.txt", {"dynamodb", "lambda", "secretsmanager", "ssm"}),
    "publisher": Needs(PINS / "lean.txt", {"dynamodb", "events"}),
}


def build(function: str, directory: Path, *, architecture: Architecture, runtime: Runtime) -> None:
    """Fill the empty `directory` with what Lambda runs."""
    needs = FUNCTIONS[function]
    wheels = _wheels(needs.pins, architecture, runtime)
    shutil.copytree(wheels.name, directory, dirs_exist_ok=True)
    _drop_service_models(directory, keep=needs.aws_services)
    for name, source in _sources(function).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(_read(source))
    _compile(directory, "billhook", runtime)
    # Lambda runs as another user, who could not read what a strict umask leaves.
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def fingerprint(function: str, *, architecture: Architecture, runtime: Runtime) -> str:
    """Hash the source of a bundle, so that an unchanged function is not deployed again.

    Nothing of this machine counts, not even whether it can write bytecode. Otherwise two people
    who deploy the same source would keep replacing each other's functions.
    """
    inputs = {**_sources(function), "pins": FUNCTIONS[function].pins, "recipe": Path(__file__)}
    digest = hashlib.sha256(f"{architecture} {runtime}".encode())
    for name, path in sorted(inputs.items()):
        digest.update(name.encode() + hashlib.sha256(_read(path)).digest())
    return digest.hexdigest()


@cache
def find_python(runtime: Runtime) -> str | None:
    """The runtime's version of Python, if this machine has it. No other may write its bytecode."""
    command = [find_uv_bin(), "python", "find", "--no-project", f"c{runtime}"]
    # Without this, pyenv hides every version but the current one.
    environment = os.environ | {"PYENV_VERSION": runtime.removeprefix("python")}
    found = subprocess.run(command, capture_output=True, text=True, env=environment)
    return found.stdout.strip() or None


def _sources(function: str) -> dict[str, Path]:
    """The files to ship, by their place in the bundle."""
    package, functions = _folder("billhook"), _folder("billhook.functions")
    shared = {
        f"billhook/{name.as_posix()}": package / name
        for name in _modules(package)
        if name.parts[0].removesuffix(".py") not in NOT_FOR_LAMBDA
    }
    own = {
        f"billhook/functions/{name.as_posix()}": functions / name
        for name in _modules(functions)
        if name.parts[0] in ("__init__.py", function)
    }
    return shared | own


def _modules(folder: Path) -> list[Path]:
    """List what Python could import, which leaves out an editor's or file manager's copies."""
    names = (path.relative_to(folder) for path in folder.rglob("*.py"))
    return [name for name in names if all(map(str.isidentifier, name.with_suffix("").parts))]


def _read(path: Path) -> bytes:
    """Read a source file, and undo git's line endings for Windows."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def _folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None
    return Path(str(spec.origin)).parent


@cache
def _wheels(pins: Path, architecture: Architecture, runtime: Runtime) -> TemporaryDirectory[str]:
    """The wheels, installed and compiled once for all the functions that share them."""
    temporary = TemporaryDirectory(prefix="billhook-wheels-")
    directory = Path(temporary.name)
    _install(pins, directory, architecture, runtime)
    services = set().union(*(needs.aws_services for needs in FUNCTIONS.values()))
    _drop_service_models(directory, keep=services)
    # The scripts, and the records that hash them, hold this machine's paths.
    shutil.rmtree(directory / "bin")
    for leftover in (*directory.glob("*.dist-info/RECORD"), *directory.glob(".lock")):
        leftover.unlink()
    # A quarter of a bundle, and read only by type checkers.
    for hints in directory.glob("stripe/params"):
        shutil.rmtree(hints)
    _compile(directory, "", runtime)
    return temporary


def _install(pins: Path, directory: Path, architecture: Architecture, runtime: Runtime) -> None:
    machine = "aarch64" if architecture == "arm64" else "x86_64"
    glibc = "2_17" if runtime == "python3.11" else "2_28"  # Amazon Linux 2, or 2023.
    _run(
        "install the pinned wheels",
        *(find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable),
        *("--target", directory, "--link-mode", "copy", "--no-compile-bytecode"),
        *("--python-platform", f"{machine}-manylinux_{glibc}"),
        *("--python-version", runtime.removeprefix("python")),
        *("--only-binary", ":all:", "--require-hashes", "--no-deps", "--requirements", pins),
    )


def _drop_service_models(directory: Path, *, keep: set[str]) -> None:
    for model in directory.glob("boto*/data/*"):
        if model.is_dir() and model.name not in keep:
            shutil.rmtree(model)


def _compile(root: Path, folder: str, runtime: Runtime) -> None:
    if python := find_python(runtime):
        # CDK's zip resets every file's date, which voids the usual kind of bytecode.
        _run(
            "compile the bundle",
            *(python, "-S", "-m", "compileall", "-q", "-j", "0"),
            *("--invalidation-mode", "unchecked-hash"),
            *("-s", root, "-p", "/var/task", root / folder),
        )


def _run(purpose: str, *command: str | Path) -> None:
    # PYTHONPYCACHEPREFIX and PYTHONOPTIMIZE would put the bytecode where Lambda does not look.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise BillhookError(f"Could not {purpose}:\n{result.stdout}{result.stderr}")
