"""Show a report under the cell that made it, once."""

from __future__ import annotations

import sys
from typing import Any

_waiting: list[Any] = []


def kernel() -> Any:
    """The shell of a Jupyter kernel, or None."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell if hasattr(shell, "kernel") else None


def show_after_cell(report: Any) -> None:
    """Unless the cell shows it itself, as its last expression or otherwise."""
    if _show_waiting not in kernel().events.callbacks["post_run_cell"]:
        kernel().events.register("post_run_cell", _show_waiting)
    _waiting.append(report)


def note_shown(report: Any) -> None:
    _waiting[:] = [other for other in _waiting if other is not report]


def _show_waiting(result: Any) -> None:
    while _waiting:
        sys.modules["IPython.display"].display(_waiting.pop(0))
