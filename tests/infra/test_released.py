"""What tests/released pins of the construct. It is here to share the synthesised templates."""

import pytest

import billhook.infra
from billhook import __version__
from tests.released import surface
from tests.released.recorded import RELEASES, recorded
from tests.released.resources import replaced

pytestmark = pytest.mark.xdist_group("cdk")


def test_the_construct_keeps_its_settings_and_methods():
    assert surface.broken_promises("construct", surface.names(billhook.infra)) == []


@pytest.mark.parametrize("release", RELEASES)
def test_a_deploy_replaces_nothing_that_holds_data(prod, dev, release):
    released = recorded("resources", release)
    assert (replaced(released["prod"], prod), replaced(released["dev"], dev)) == ([], [])


def test_a_construct_that_differs_from_the_last_release_has_a_newer_version():
    now = {"construct": surface.names(billhook.infra)}
    assert surface.unversioned_changes(now, __version__) == []


def test_a_deploy_keeps_the_usage_table_of_a_stack_that_had_a_catalog(dev):
    released = recorded("resources", "0.3.0")
    assert len(released["catalog"]) > len(released["dev"])
    assert replaced(released["catalog"], dev) == []
