"""From a fresh process to the first 200."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks import bundles, workload
from benchmarks.design import webhook
from benchmarks.rig import running
from benchmarks.sizes import sized

ROUNDS = sized(21, tiny=1)


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, running() as rig:
        folder = Path(scratch)
        sides = [
            (bundles.shipped("receiver", folder / "shipped"), rig.billhook),
            (bundles.baseline(folder / "baseline"), rig.baseline),
        ]
        event = workload.signups(rig.stripe, 1)[0].event
        seconds: list[list[float]] = [[] for _ in sides]
        for _ in range(ROUNDS):
            for (bundle, design), times in zip(sides, seconds, strict=True):
                first = bundles.invoke(bundle, design, "receiver", webhook(rig.stripe, event))
                assert first.answer["statusCode"] == 200, first.answer
                times.append(first.seconds)
    ours, lean = map(median, seconds)
    return {
        "cold_start_ratio_lean": ours / lean,
        "cold_start_ms": 1000 * ours,
        "lean_cold_start_ms": 1000 * lean,
    }
