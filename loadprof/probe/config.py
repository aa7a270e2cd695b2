"""What the probe is to do. The launcher tells it through the environment; the Python API sets it directly."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

# boot/sitecustomize.py cannot import this module, and repeats these two.
RECORDING_VARIABLE = "LOADPROF_RECORDING"
ENTERED_MARK = "entered"
ENDED_MARK = "ended"  # Tells workers that outlive a `record()` block to stop recording.

_OPTIONS_VARIABLE = "LOADPROF_OPTIONS"
_BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")


@dataclass(frozen=True)
class ProbeOptions:
    # For the deep verbs, these count from the end of the warm-up. For `tune`, the seconds are its budget.
    stop_after_batches: int | None = None
    stop_after_seconds: float | None = None
    # DataLoader arguments that replace the user's own.
    overrides: dict[str, Any] = field(default_factory=dict)
    # True when the program is loadprof's own driver, and no job of the user's.
    driven: bool = False
    verb: str = "run"
    targets: list[str] = field(default_factory=list)
    only_loader: str | None = None
    warm_up: int | None = None
    whole_epochs: bool = False
    cache_mb: float | None = None

    @property
    def is_deep(self) -> bool:
        return self.verb not in ("run", "tune")


@dataclass
class Session:
    folder: str | None  # None while nothing is being recorded.
    options: ProbeOptions


session = Session(
    os.environ.get(RECORDING_VARIABLE), ProbeOptions(**json.loads(os.environ.get(_OPTIONS_VARIABLE, "{}")))
)


def probed_environment(recording: str, options: ProbeOptions) -> dict[str, str]:
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [_BOOT_FOLDER, os.environ.get("PYTHONPATH")])),
        RECORDING_VARIABLE: os.path.abspath(recording),
        _OPTIONS_VARIABLE: json.dumps(vars(options)),
    }
