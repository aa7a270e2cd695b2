"""Backticks in a message mark code."""

from __future__ import annotations


def code_spans(text: str) -> list[tuple[str, bool]]:
    """Each part, and whether it is code. Backticks that do not pair up are the user's own, and stay."""
    parts = text.split("`")
    if len(parts) % 2 == 0 or not all(parts[1::2]):
        return [(text, False)]
    return [(part, bool(at % 2)) for at, part in enumerate(parts) if part]
