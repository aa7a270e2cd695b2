"""What the command line asks of the driver. Importing this does not import torch."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from loadprof.errors import BadUsage, LoadprofError
from loadprof.recording import events
from loadprof.workloads import recipes
from loadprof.workloads.recipes import IMAGES, PYTHON, SAMPLE, Recipe

# The driver adds this to the status of an error that it has explained.
EXPLAINED = 64
DEFAULT_BATCH_SIZE = 64
_BUILT_IN = (recipes.DUMMY, recipes.CIFAR10, recipes.CIFAR100)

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
    recipe: Recipe = field(default_factory=Recipe)
    splits: list[str] = field(default_factory=lambda: ["train"])
    settings: dict[str, Any] = field(default_factory=dict)  # DataLoader's arguments, as far as they were given.
    val_workers: int | None = None
    backend: str = "torch"
    queue_size: int | None = None
    python: str | None = None
    batches: int | None = None
    seconds: float | None = None
    epochs: int | None = None
    fewest_batches: int = 0  # However soon `seconds` are up.
    step_ms: float | None = None
    model: str | None = None
    device: str | None = None
    log_every: int | None = None
    seed: int | None = None
    cold: bool = False

    def command(self) -> list[str]:
        return [self.python or sys.executable, "-c", _START, json.dumps(asdict(self))]

    @staticmethod
    def from_argument(argument: str) -> Plan:
        fields: dict[str, Any] = json.loads(argument)
        return Plan(**{**fields, "source": Source(**fields["source"]), "recipe": Recipe(**fields["recipe"])})

    def as_event(self) -> events.Driven:
        return events.Driven(self.source.label, self.step_ms, bool(self.epochs), self.cold, self.model)

    def sample_bytes(self) -> int | None:
        """Where it is known beforehand."""
        if self.source.kind == recipes.DUMMY:
            return math.prod(self.recipe.shape) * int(re.sub(r"\D", "", self.recipe.dtype)) // 8
        return 3 * recipes.CROP**2 * 4 if self.source.kind in (SAMPLE, IMAGES) else None


def check_applies(source: Source, options: Iterable[str]) -> None:
    for name in options:
        if source.kind not in (kinds := recipes.APPLIES_TO.get(name, (source.kind,))):
            sources = ["a folder of images" if kind == IMAGES else kind for kind in kinds if kind != SAMPLE]
            raise BadUsage(
                f"--{name.replace('_', '-')} is for {' or '.join(sources)}, not for {source.label}. Leave it out."
            )


def parse_source(text: str | None) -> Source:
    if text is None:
        return Source(SAMPLE, "built-in sample")
    if text.lower() in _BUILT_IN:  # A folder of that name is ./dummy.
        return Source(text.lower(), text.lower())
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
        f"{text} {problem}. Give a folder of images, dummy, cifar10, cifar100, file.py:name or package.module:name; "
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
