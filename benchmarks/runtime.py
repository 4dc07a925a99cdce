"""`runtime.py BUNDLE MODULE < EVENT`: load a handler and invoke it once, with little else."""

import json
import sys
import time
from importlib import import_module


class Context:
    def get_remaining_time_in_millis(self) -> int:
        return 900_000


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    answer = import_module(sys.argv[2]).handler(json.load(sys.stdin), Context())
    answered = time.monotonic()
    # `getrusage` would count the parent's memory from before the exec.
    with open("/proc/self/status") as status:  # noqa: PTH123 - pathlib would be timed too.
        [peak] = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
    print(json.dumps([answer, answered, peak]))
