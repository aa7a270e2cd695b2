"""A notebook's cells, which Python knows as temporary files and the user as `In[3]`."""

from __future__ import annotations

import linecache
import re
import sys

_CELL_FILE = re.compile(r"(?:(?<![^\"\s])[^\"\s]*ipykernel_\d+[/\\]+)?\b(\d{5,}\.py)|<ipython-input-(\d+)-\w+>")


def _numbers() -> dict[str, int]:
    """By file."""
    shell = sys.modules["IPython"].get_ipython() if hasattr(sys.modules.get("IPython"), "get_ipython") else None
    return dict(getattr(getattr(shell, "compile", None), "_filename_map", {}))


def cell_files() -> list[str]:
    """The latest first, since a cell that was run again replaces its earlier self."""
    numbers = _numbers()
    return [file for file in sorted(numbers, key=numbers.__getitem__, reverse=True) if file in linecache.cache]


def with_cell_names(text: str) -> str:
    numbers = {re.split(r"[/\\]", file)[-1]: number for file, number in _numbers().items()}

    def name(found: re.Match[str]) -> str:
        number = found[2] or numbers.get(found[1])
        return found[0] if number is None else f"In[{number}]"

    return _CELL_FILE.sub(name, text) if numbers and (".py" in text or "<ipython" in text) else text
