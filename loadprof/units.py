"""Numbers as people read them."""

from __future__ import annotations

MISSING = "n/a"


def number(value: float | None) -> str:
    """About three digits, and never a rounded-down zero."""
    if value is None:
        return MISSING
    if value >= 99.5 or value == 0:
        return f"{value:,.0f}"
    for decimals, least in ((1, 9.95), (2, 0.0995), (3, 0.00995), (4, 0.00005)):
        if value >= least:
            return f"{value:.{decimals}f}"
    return "<0.0001"


def count(value: int | None, noun: str = "") -> str:
    if value is None:
        return f"{MISSING} {noun}".strip()
    plural = noun + ("es" if noun.endswith(("batch", "s")) else "s")
    return f"{value:,} {noun if value == 1 else plural}" if noun else f"{value:,}"


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def size(value: float | None) -> str:
    if value is None:
        return MISSING
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if value >= 0.9995 * scale:
            return f"{value / scale:.{int(value < 9.95 * scale)}f} {unit}"
    return f"{value:.0f} B"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    for unit, scale in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= max(600, 2 * scale):
            return f"{seconds / scale:.0f} {unit}"
    return f"{number(seconds)} s" if seconds >= 0.9995 else f"{number(seconds * 1000)} ms"


def clock(seconds: float) -> str:
    """A moment in a run."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def speedup(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 9.95 else f"{ratio:.{1 if ratio >= 1.15 else 2}f}x"
