"""What the command line asks of the driver. Importing this does not import torch."""

from __future__ import annotations

import json
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loadprof.errors import LoadprofError

# The driver adds this to the status of an error that it has explained.
EXPLAINED = 64
SAMPLE, IMAGES, PYTHON = "sample", "images", "python"

# Not `-m`, which would let a stray random.py in the working directory shadow Python's own.
_START = "import sys; sys.path[:] = filter(None, sys.path); from loadprof.workloads.driver import main; main()"


@dataclass(frozen=True)
class Source:
    kind: str
    label: str
    location: str = ""  # A folder, a file or a module.
    name: str = ""


@dataclass(frozen=True)
class Plan:
    source: Source
    arguments: dict[str, str] = field(default_factory=dict)
    batches: int | None = None
    seconds: float | None = None
    epochs: int | None = None
    step_ms: float | None = None
    seed: int | None = None
    cold: bool = False

    def command(self) -> list[str]:
        return [sys.executable, "-c", _START, json.dumps({**vars(self), "source": vars(self.source)})]

    @staticmethod
    def from_argument(argument: str) -> Plan:
        fields: dict[str, Any] = json.loads(argument)
        return Plan(**{**fields, "source": Source(**fields["source"])})


def parse_source(text: str | None) -> Source:
    if text is None:
        return Source(SAMPLE, "built-in sample")
    path = os.path.expanduser(text)
    if os.path.isdir(path):
        return Source(IMAGES, Path(os.path.abspath(path)).name or path, os.path.abspath(path))
    location, colon, name = path.rpartition(":")
    if not colon or not re.fullmatch(r"[\w.]*", name):
        location, name = path, ""
    if location.lower().endswith(".py"):
        if not os.path.isfile(location):
            raise LoadprofError(f"{location} does not exist. Check the path, which is taken from {os.getcwd()}.")
        if not name:  # Importing it to list its names could run a whole training script.
            raise LoadprofError(_how_to_name(location))
        return Source(PYTHON, f"{Path(location).name}:{name}", os.path.abspath(location), name)
    if location != path and all(part.isidentifier() for part in location.split(".")):
        return Source(PYTHON, text, location, name)
    problem = "is not a folder" if os.path.exists(path) else "does not exist"
    raise LoadprofError(
        f"{text} {problem}. Give a folder of images, file.py:name or package.module:name; "
        "or, to profile a program, put `--` before it: loadprof run -- python train.py"
    )


def _how_to_name(file: str) -> str:
    text = Path(file).read_text(errors="replace") if os.access(file, os.R_OK) else ""
    names = re.findall(r"^(?:def|class) ([a-zA-Z]\w*)", text, re.MULTILINE)
    defined = f", where it defines {', '.join(names[:20])}" if names else ""
    return (
        f"to profile the script, use `loadprof run -- python {file}`. To drive a loader in it, it needs a name: "
        f"{file}:NAME{defined}."
    )
