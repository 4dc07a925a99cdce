"""Sums of spans of seats, kept as few as they can be."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from billhook.formats.funding import Span


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Return the sum of spans. Charges and credits stay apart, so that a credit is still seen."""
    spans = list(spans)
    charges, credits = (e for e in spans if e.seats > 0), (e for e in spans if e.seats < 0)
    return (*netted(charges), *netted(credits))


def netted(spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the seats of each price over time, with credits set against charges."""
    changes = defaultdict[str, Counter[int]](Counter)
    for each in spans:
        changes[each.price][each.start] += each.seats
        changes[each.price][each.end] -= each.seats
    for price, by_time in sorted(changes.items()):
        seats = 0
        for start, end in pairwise(sorted(time for time, more in by_time.items() if more)):
            if seats := seats + by_time[start]:
                yield Span(price, seats, start, end)


def less(spans: Iterable[Span], taken: Iterable[Span]) -> tuple[Span, ...]:
    """Return spans with charges and credits taken out of them, as far as they hold those."""
    spans, undone = list(spans), [replace(each, seats=-each.seats) for each in taken]
    charges = netted((*(e for e in spans if e.seats > 0), *(e for e in undone if e.seats < 0)))
    credits = netted((*(e for e in spans if e.seats < 0), *(e for e in undone if e.seats > 0)))
    return (*(e for e in charges if e.seats > 0), *(e for e in credits if e.seats < 0))


def without(spans: Iterable[Span], start: int, end: int) -> Iterator[Span]:
    """Yield the parts of spans that lie outside two times."""
    for each in spans:
        parts = replace(each, end=min(each.end, start)), replace(each, start=max(each.start, end))
        yield from (part for part in parts if part.start < part.end)


def since(spans: Iterable[Span], time: int) -> tuple[Span, ...]:
    """Forget what changed before a time. When the unbroken payments began is still told."""
    spans, began_at = sorted(spans, key=lambda each: -each.end), time
    for each in spans:
        if each.seats > 0 and each.end >= began_at:
            began_at = min(began_at, each.start)
    kept = (each for each in spans if each.end > time)
    return merged(
        replace(e, start=began_at) if e.seats > 0 and e.start <= time else e for e in kept
    )
