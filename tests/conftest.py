import gc
import json
import logging
import os
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

for name in [name for name in os.environ if name.startswith(("AWS_", "STRIPE_", "BILLHOOK_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CDK_DISABLE_CLI_TELEMETRY="true",
    CDK_DISABLE_VERSION_CHECK="true",
    SAM_CLI_TELEMETRY="0",
)

# The environment above must be in place before these make a client.
from billhook.aws.telemetry import logger  # noqa: E402
from billhook.simulator import SimulatedStripe  # noqa: E402
from tests.economy import EconomicalEmulator  # noqa: E402
from tests.harness import Harness  # noqa: E402
from tests.privacy import assert_private  # noqa: E402
from tests.untraced import libraries_untraced  # noqa: E402
from tests.world import World  # noqa: E402

SAMPLES = Path(__file__).parents[2] / "shared" / "stripe-samples"
SLOWEST_GROUPS = ("e2e upgrade", "e2e", "packaging")


def pytest_collection_modifyitems(items):
    """Start the long tests first, so that no worker is left alone with one at the end."""

    def rank(item):
        groups = [mark.args[0] for mark in item.iter_markers("xdist_group")]
        is_simulated = item.nodeid.startswith("tests/simulation/")
        return *(name in groups for name in SLOWEST_GROUPS), bool(groups), is_simulated

    items.sort(key=rank, reverse=True)


def pytest_collection_finish():
    # What has been imported stays to the end, so the collector need not walk it again and again.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _quicker_coverage(pytestconfig):
    with libraries_untraced() if pytestconfig.getoption("--cov", None) else nullcontext():
        yield


class Clock:
    now = 1_800_000_000

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def sim(clock):
    return SimulatedStripe(clock=clock, seed=1)


@pytest.fixture
def account(sim):
    return sim.platform


@pytest.fixture(scope="session")
def samples():
    """Other projects' recordings of real Stripe payloads, read where they lie."""
    if not SAMPLES.is_dir():
        pytest.skip("The Stripe samples are not beside this checkout.")
    return SAMPLES


class _Capture(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(json.loads(logger.registered_formatter.format(record)))


@pytest.fixture(autouse=True)
def logs(monkeypatch):
    """Each test's log lines, as CloudWatch would get them. None may hold anything private."""
    capture = _Capture()
    monkeypatch.setattr(logging.getLogger(logger.name), "handlers", [capture])
    yield capture.lines
    for line in capture.lines:
        assert_private(json.dumps(line, ensure_ascii=False))


@pytest.fixture
def simulate():
    """Starts a `World` with settings. It takes a fraction of the time that `deploy` does."""
    return World


@pytest.fixture
def world():
    return World()


@pytest.fixture(scope="session")
def emulator():
    with EconomicalEmulator.running() as emulator:
        yield emulator


@pytest.fixture
def deploy(emulator):
    """Starts a pipeline with settings, such as `deploy(keep_payloads=True)`."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Harness.running(emulator, **settings))
    emulator.session.recycle()


@pytest.fixture
def hook(deploy):
    return deploy()
