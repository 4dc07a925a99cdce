import copy
import inspect
import pickle

import pytest

import billhook.cli.app  # noqa: F401  It has errors of its own.
from billhook import BillhookError


def family_of(kind):
    return [kind, *(each for child in kind.__subclasses__() for each in family_of(child))]


def example_of(kind):
    """An error with a value of its own for each argument that it takes."""
    if not inspect.isfunction(kind.__init__):
        return kind("It failed.")
    taken = inspect.signature(kind).parameters.values()
    return kind(**{e.name: len(e.name) if e.annotation is int else f"the {e.name}" for e in taken})


@pytest.mark.parametrize("kind", family_of(BillhookError), ids=lambda kind: kind.__name__)
def test_every_error_survives_a_task_queue_and_a_copy(kind):
    error = example_of(kind)
    error.add_note("While selling.")
    for twin in (pickle.loads(pickle.dumps(error)), copy.copy(error), copy.deepcopy(error)):
        assert type(twin) is kind
        assert (str(twin), twin.args, vars(twin)) == (str(error), error.args, vars(error))
