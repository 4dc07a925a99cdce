"""The project as others get it: a wheel or a git URL, installed away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.xdist_group("packaging")

ROOT = Path(__file__).parents[2]
INSTALLED_AS = {"billhook/": "", "infra/": "billhook/", "functions/": "billhook/"}
OWN_APP = """
from aws_cdk import App, Stack

from billhook.infra import StripeWebhooks

app = App(outdir="out")
StripeWebhooks(Stack(app, "Shop"), "Billing", mode="live", alarm_email="ops@example.com")
app.synth()
"""


def run(*command, cwd):
    # Nothing may lead back to the checkout, or to the repository that a git hook runs in.
    unset = ("PYTHON", "COVERAGE_", "GIT_DIR", "GIT_INDEX_FILE")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(unset)}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tracked():
    names = run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]
    return [name for name in names if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def repository(tracked, tmp_path_factory):
    """The tracked files as they are now, committed or not, and nothing else."""
    folder = tmp_path_factory.mktemp("repository")
    for name in tracked:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *identity, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    run(find_uv_bin(), "build", "--python", sys.executable, cwd=repository)  # By way of the sdist.
    [wheel] = repository.glob("dist/*.whl")
    return wheel


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(find_uv_bin(), "venv", "--python", sys.executable, ".", cwd=folder)
    return folder


def test_the_wheel_holds_every_tracked_source_file_under_one_name(wheel, tracked):
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}

    assert shipped == {
        prefix + name
        for folder, prefix in INSTALLED_AS.items()
        for name in tracked
        if name.startswith(folder) and not (ROOT / name).is_symlink() and not name.endswith(".in")
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_synthesises_an_own_app(
    source, wheel, repository, venv, tmp_path
):
    url = wheel.as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    run(
        *(find_uv_bin(), "pip", "install", "--python", venv, "--reinstall-package", "billhook"),
        *("--constraints", ROOT / "requirements/dev.txt", f"billhook[cli,cdk] @ {url}"),
        cwd=tmp_path,
    )

    with ThreadPoolExecutor() as pool:
        demo = pool.submit(run, venv / "bin/billhook", "demo", cwd=tmp_path)
        run(venv / "bin/python", "-c", OWN_APP, cwd=tmp_path)

    resources = json.loads((tmp_path / "out/Shop.template.json").read_bytes())["Resources"]
    functions = [
        r["Properties"] for r in resources.values() if r["Type"] == "AWS::Lambda::Function"
    ]
    assert len(functions) == 5
    for function in functions:
        asset = tmp_path / f"out/asset.{function['Code']['S3Key'].removesuffix('.zip')}"
        module = function["Handler"].rpartition(".")[0].replace(".", "/")
        assert (asset / f"{module}.py").is_file()
    assert "order.paid" in demo.result()
