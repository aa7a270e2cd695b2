"""Run trials interleaved, so that a machine that drifts favours no variant."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from loadprof.workloads.progress import Status

Variant = TypeVar("Variant")


def interleaved(variants: Sequence[Variant], repeats: int, status: Status) -> Iterator[tuple[int, Variant]]:
    """Each round has every variant once, in an order of its own. Gives the round's number too."""
    dice, total = random.Random(0), repeats * len(variants)
    for repeat in range(repeats):
        for number, variant in enumerate(dice.sample(variants, len(variants)), repeat * len(variants)):
            status.show(f"Trial {number + 1} of {total}", number / total)
            yield repeat, variant
