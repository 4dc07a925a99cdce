"""The two sizes of a measurement: the real one, and a tiny one that only shows that it runs."""

import os
from typing import TypeVar

IS_TINY = bool(os.environ.get("BENCHMARKS_TINY"))

Size = TypeVar("Size")


def sized(real: Size, *, tiny: Size) -> Size:
    return tiny if IS_TINY else real
