"""What the launcher tells the probe, through the environment."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

# boot/sitecustomize.py cannot import this module, and repeats these two.
RECORDING_VARIABLE = "LOADPROF_RECORDING"
ENTERED_MARK = "entered"

_OPTIONS_VARIABLE = "LOADPROF_OPTIONS"
_BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")


@dataclass(frozen=True)
class ProbeOptions:
    stop_after_batches: int | None = None
    stop_after_seconds: float | None = None
    # DataLoader arguments that replace the user's own.
    overrides: dict[str, Any] = field(default_factory=dict)
    # True when the program is loadprof's own driver, and no job of the user's.
    driven: bool = False


def probed_environment(recording: str, options: ProbeOptions) -> dict[str, str]:
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [_BOOT_FOLDER, os.environ.get("PYTHONPATH")])),
        RECORDING_VARIABLE: os.path.abspath(recording),
        _OPTIONS_VARIABLE: json.dumps(vars(options)),
    }


def options_from_environment() -> ProbeOptions:
    return ProbeOptions(**json.loads(os.environ.get(_OPTIONS_VARIABLE, "{}")))
