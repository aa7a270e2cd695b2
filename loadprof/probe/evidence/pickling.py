"""After workers failed to start: find what could not be pickled for them."""

from __future__ import annotations

import io
import pickle
from types import FunctionType
from typing import Any

from loadprof.probe.discovery import holdings_of
from loadprof.probe.evidence import arrays
from loadprof.probe.evidence.sites import site_at, where_assigned
from loadprof.probe.journal import guarded, journal
from loadprof.probe.user_code import is_user_file
from loadprof.recording.evidence_events import Unpicklable


class _Nowhere(io.RawIOBase):
    def write(self, data: Any) -> int:
        return len(data)


class _Trial(pickle.Pickler):
    last: Any = None

    def persistent_id(self, value: Any) -> int | None:
        """Leaves out bulk data, and what only multiprocessing can pickle."""
        self.last = value
        is_special = type(value).__module__.startswith("multiprocessing") or arrays.is_tensor(value)
        return 0 if is_special or (arrays.is_ndarray(value) and not value.dtype.hasobject) else None


@guarded("finding what cannot be pickled")
def record_unpicklable(loader: str, roots: dict[str, Any]) -> None:
    trial = _Trial(_Nowhere())
    try:
        trial.dump(list(roots.values()))
    except (pickle.PicklingError, AttributeError, TypeError):
        culprit = trial.last
    else:
        return
    held = next((held for held in holdings_of(roots) if held.value is culprit), None)
    if type(culprit) is FunctionType and is_user_file(culprit.__code__.co_filename):
        kind = "a lambda" if culprit.__name__ == "<lambda>" else f"the local function {culprit.__name__}"
        site = site_at(culprit.__code__.co_filename, culprit.__code__.co_firstlineno)
    else:
        kind = f"of the local class {culprit.__name__}" if isinstance(culprit, type) else f"a {type(culprit).__name__}"
        site = where_assigned(held) if held else None  # type: ignore[assignment]
    journal.add_now(Unpicklable(loader, held.path if held else "part of the dataset", kind, site))
