"""95% intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, stdev

_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


def t_95(degrees_of_freedom: int) -> float:
    """Student's. Past the table, within 1%."""
    return _T_95[degrees_of_freedom - 1] if degrees_of_freedom <= len(_T_95) else 1.96 + 2.6 / degrees_of_freedom


def mean_and_margin(values: Sequence[float]) -> tuple[float, float | None]:
    return fmean(values), t_95(len(values) - 1) * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
