"""Which samples belong to each split. Every rank works out the same answer by itself, so none waits for another."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from loadprof.errors import LoadprofError
from loadprof.recording.run_folder import SPLIT_JSON
from loadprof.workloads.recipes import DEFAULT_HOLDOUT, Recipe


class Samples(Protocol):
    def __len__(self) -> int: ...

    def take(self: Stored, positions: Any) -> Stored: ...

    def identity(self) -> bytes:
        """The same wherever the data is kept."""


Stored = TypeVar("Stored", bound=Samples)


@dataclass
class Splits(Generic[Stored]):
    label: str
    read: Callable[[str], Stored | None]  # A split as it is stored, if it is.
    usual_holdout: int
    recipe: Recipe
    seed: int | None = None
    save_to: Path | None = None

    def get(self, split: str) -> Stored | None:
        """With a holdout, the stored validation set serves for testing where there is no other."""
        carves = self.recipe.holdout is not None or self.recipe.holdout_from is not None
        if carves and split != "test":
            samples = self._carved(split)
        else:
            samples = self.read(split) or (self.read("val") if carves else None)
        if samples is None or self.recipe.fraction is None:
            return samples
        return samples.take(_draw(len(samples), math.ceil(round(len(samples) * self.recipe.fraction, 6)), self.seed, 1))

    def _carved(self, split: str) -> Stored | None:
        whole = self.read("train")
        if whole is None:
            return None
        identity = {"samples": len(whole), "fingerprint": hashlib.sha256(whole.identity()).hexdigest()[:16]}
        held = self._saved(identity, Path(self.recipe.holdout_from)) if self.recipe.holdout_from else self._new(whole)
        if self.save_to:
            _write_once(self.save_to, json.dumps({**identity, "validation": held.tolist()}))
        return whole.take(held if split == "val" else np.setdiff1d(np.arange(len(whole)), held))

    def _new(self, whole: Stored) -> Any:
        size = self.usual_holdout if self.recipe.holdout == DEFAULT_HOLDOUT else self.recipe.holdout or 0
        if not 0 < size < len(whole):
            raise LoadprofError(
                f"cannot hold out {size:,} of the {len(whole):,} training samples of {self.label}. "
                f"Give a number, such as --holdout {max(1, len(whole) // 10)}."
            )
        return _draw(len(whole), size, self.seed, 0)

    def _saved(self, identity: dict[str, Any], place: Path) -> Any:
        path = place / SPLIT_JSON if place.is_dir() else place
        try:
            saved = json.loads(path.read_bytes())
            held = np.unique(np.array(saved["validation"], dtype=np.int64))
            is_same_data = all(saved[name] == value for name, value in identity.items())
        except OSError as error:
            raise LoadprofError(f"cannot read {path} ({error.strerror}). Name a run made with --holdout.") from None
        except (ValueError, TypeError, KeyError, OverflowError):
            raise LoadprofError(f"{path} is not a split that loadprof saved. Name a run made with --holdout.") from None
        if (
            not is_same_data
            or not 0 < len(held) < identity["samples"]
            or held[0] < 0
            or held[-1] >= identity["samples"]
        ):
            raise LoadprofError(
                f"{path} was made for other training samples than those of {self.label}. Use --holdout."
            )
        return held


def _draw(among: int, size: int, seed: int | None, purpose: int) -> Any:
    """RandomState's streams are frozen across numpy versions."""
    return np.sort(np.random.RandomState([seed or 0, purpose]).permutation(among)[:size])


def _write_once(path: Path, text: str) -> None:
    """Ranks may all write it, since each puts the same whole file in place."""
    try:
        if path.exists() and path.read_text() != text:
            raise LoadprofError(f"{path} already holds another split. Reuse it with holdout_from, or name a new file.")
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        draft.replace(path)
    except OSError as error:
        raise LoadprofError(f"cannot save the split to {path} ({error.strerror}).") from None
