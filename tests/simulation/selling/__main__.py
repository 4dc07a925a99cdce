"""`python -m tests.simulation.selling FIRST [COUNT]`: tell one seed's story, or search many."""

import sys

import tests.conftest  # noqa: F401 - it keeps every client on loopback
from tests.simulation.credits.search import play, search
from tests.simulation.selling.actions import ACTIONS
from tests.simulation.selling.shop import SellingShop

first, *count = map(int, sys.argv[1:])
if count:
    report = search(range(first, first + count[0]), table=ACTIONS, shop=SellingShop)
else:
    report = play(first, table=ACTIONS, shop=SellingShop, tell=print)
print(dict(report.tally))
for seed, violation in report.violations.items():
    print(f"Seed {seed}: {violation}")
sys.exit(bool(report.violations))
