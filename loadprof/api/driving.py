"""`loadprof.profile`"""

from __future__ import annotations

import contextlib
import copy
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from loadprof.api.recording import Report, record
from loadprof.probe.journal import journal
from loadprof.workloads.driver import consumer_step, drive
from loadprof.workloads.importing import is_factory
from loadprof.workloads.loaders import loaders_of
from loadprof.workloads.plan import Plan, Source
from loadprof.workloads.progress import Status
from loadprof.workloads.recipes import PYTHON
from loadprof.workloads.sharding import restoring_random_state


def profile(
    loader: Any,
    batches: int | None = None,
    *,
    seconds: float | None = None,
    epochs: int | None = None,
    step_ms: float | None = None,
    output: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Report:
    """Drive a DataLoader, a Dataset or an iterable of batches as `loadprof run` does, and return the report.

    With no limit it ends once the rate is steady. A DataLoader and the random generators are left as they were.
    """
    for name, value in {"batches": batches, "epochs": epochs}.items():
        if value is not None and (not isinstance(value, (int, np.integer)) or value < 1):
            raise ValueError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be more than 0, not {seconds!r}.")
    if step_ms is not None and not 0 <= step_ms < math.inf:
        raise ValueError(f"step_ms must be 0 or more, not {step_ms!r}.")
    loader = loader() if is_factory(loader) else loader
    label = type(getattr(loader, "dataset", loader)).__name__
    loaders = loaders_of(loader, "the first argument")
    plan = Plan(
        Source(PYTHON, label), batches=batches, seconds=seconds, epochs=epochs, step_ms=step_ms and float(step_ms)
    )
    with record(output, quiet=quiet) as run, contextlib.closing(Status()) as status:
        journal.add(plan.as_event())
        for original in loaders:
            with _borrowed(original) as borrowed:
                drive(borrowed, plan, status, consumer_step(plan))
    return run.report


@contextlib.contextmanager
def _borrowed(loader: DataLoader[Any]) -> Iterator[DataLoader[Any]]:
    """A copy with workers of its own. Training that follows then draws what it would have drawn."""
    borrowed = copy.copy(loader)
    borrowed._iterator = None
    with restoring_random_state(loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)):
        try:
            yield borrowed
        finally:
            borrowed._iterator = None  # Ends persistent workers.
