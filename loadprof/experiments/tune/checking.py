"""Compare a variant's batches with the loader's own, for the same samples and the same seed."""

from __future__ import annotations

import multiprocessing
import random
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import IterableDataset

from loadprof.experiments.tune.timing import listed
from loadprof.experiments.tune.traits import Traits, traits_of
from loadprof.experiments.tune.variants import WORKERS, Variant
from loadprof.probe.counting import count_samples
from loadprof.probe.evidence import arrays
from loadprof.remedies.packing import flatten
from loadprof.remedies.wrapping import DoesNotFit, Loader, with_settings
from loadprof.units import count
from loadprof.workloads.sharding import restoring_random_state

_BATCHES, _BATCH_S, _FEWEST_SAMPLES, _MOST_SAMPLES = 2, 0.2, 6, 32
# As shares of the values' standard deviation. Another crop of the same picture gives about 0.7.
_MOST_MEAN_DIFFERENCE, _MOST_FOR_ONE_SAMPLE = 0.04, 0.15

Fields = dict[str, list[Any]]


class Likeness(NamedTuple):
    is_identical: bool
    samples: int
    mean_difference: float  # In the field that differs most, over its standard deviation.
    largest_difference: float
    other_draws: bool


class Checker:
    def __init__(self, loader: Loader, timeout_s: float, sample_s: float, stream_samples: int | None) -> None:
        """`stream_samples` are those of an epoch, where that is short enough to run again."""
        self._loader, self._timeout_s, self._stream_samples = loader, timeout_s, stream_samples
        self._is_stream = isinstance(loader.dataset, IterableDataset)
        self._draws = [] if self._is_stream else list(islice(loader._index_sampler, _BATCHES))
        self.traits: Traits | None = None  # None if it cannot run in a worker.
        self._workers = 1
        self._alone: dict[str, tuple[float, float]] = {}  # How far each fix by itself changes the values.
        try:
            self.traits = traits_of(self._fixed(loader, 0))
        except Exception:  # Such as for CUDA tensors.
            self._workers = 0
        whole, most = self._draws, min(max(_FEWEST_SAMPLES, int(_BATCH_S / sample_s)), _MOST_SAMPLES)
        try:
            self._draws = whole if loader.batch_sampler is None else [list(draw)[:most] for draw in whole]
            self._reference = self._fields(loader)
        except Exception:  # Its collate function may need whole batches.
            self._draws = whole
            self._reference = self._fields(loader)

    def check(self, variant: Variant, loader: Loader) -> Likeness:
        """Raises DoesNotFit if the model would get other data."""
        has_other_workers = any(fix.name == WORKERS for fix in variant) and loader.num_workers != self._workers
        if self._is_stream and any(fix.name == WORKERS for fix in variant):
            self._check_split(loader)
            likeness = self.check(tuple(fix for fix in variant if fix.name != WORKERS), loader)
            return likeness._replace(is_identical=False, other_draws=True)
        workers = min(loader.num_workers, len(self._draws)) if has_other_workers and loader.num_workers else None
        fields = self._fields(loader, workers=workers)
        if fields.keys() != self._reference.keys():
            raise DoesNotFit("it gave batches of another form.")
        may_differ, moves_draws = any(fix.changes_values for fix in variant), any(fix.moves_draws for fix in variant)
        # Beside a fix that moves the draws, random fields cannot be compared.
        differences = [(0.0, 0.0), *(self._alone.get(fix.name, (0.0, 0.0)) for fix in variant if moves_draws)]
        for path in [path for path in fields if not _are_equal(fields[path], self._reference[path])]:
            if path in self._unseeded and may_differ:
                raise DoesNotFit(f"{path} is random in a way that no seed fixes, so the result cannot be checked.")
            if path in self._unseeded or (moves_draws and path in self._seeded):
                continue
            if not may_differ:
                raise DoesNotFit(f"it gave other values in {path}.")
            differences.append(_difference(path, self._reference[path], fields[path]))
        if len(variant) == 1 and may_differ:
            self._alone[variant[0].name] = max(differences)
        other_draws = bool(self._unseeded or (moves_draws and self._seeded))
        is_identical = max(differences) == (0, 0) and not other_draws
        return Likeness(is_identical, self._samples, *max(differences), other_draws)

    @cached_property
    def _unseeded(self) -> set[str]:
        return self._differing(self._fields(self._loader))

    @cached_property
    def _seeded(self) -> set[str]:
        return self._differing(self._fields(self._loader, seed=1))

    def _differing(self, fields: Fields) -> set[str]:
        return {path for path, values in self._reference.items() if not _are_equal(values, fields.get(path, []))}

    def _check_split(self, loader: Loader) -> None:
        """Each worker has its own copy of a stream, and repeats all of it unless it takes only its part."""
        if self._stream_samples is not None:
            whole = self._fixed(loader, 0, loader.num_workers)
            samples = sum(map(count_samples, islice(whole, 2 * self._stream_samples)))
            if samples != self._stream_samples:
                raise DoesNotFit(
                    f"an epoch would have {count(samples, 'sample')}, not {self._stream_samples:,}. "
                    "Split the stream by get_worker_info()."
                )
        elif loader.num_workers > 1 and not (self.traits and self.traits.asks_for_worker):
            raise DoesNotFit("each worker would repeat the whole stream. Split it by get_worker_info().")

    def _fixed(self, loader: Loader, seed: int, workers: int | None = None) -> Loader:
        """In a forked worker, which starts from the dataset as it is now, and leaves it so."""
        settings: dict[str, Any] = {
            "num_workers": self._workers if workers is None else workers,
            "generator": torch.Generator().manual_seed(seed),
            "persistent_workers": False,
            "timeout": self._timeout_s,
        }
        if "fork" in multiprocessing.get_all_start_methods():
            settings["multiprocessing_context"] = "fork"
        if hasattr(loader, "in_order"):
            settings["in_order"] = True
        if not self._is_stream:  # The first batch comes again, for a cache to give from memory.
            settings["sampler" if loader.batch_sampler is None else "batch_sampler"] = [*self._draws, self._draws[0]]
        return with_settings(loader, **settings)

    def _fields(self, loader: Loader, seed: int = 0, workers: int | None = None) -> Fields:
        fields: Fields = {}
        self._samples = sum(len(listed(draw)) for draw in self._draws)
        with restoring_random_state():
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            for number, batch in enumerate(islice(self._fixed(loader, seed, workers), _BATCHES + 1)):
                self._samples += count_samples(batch) * (number < _BATCHES and self._is_stream)
                for path, leaf in arrays.leaves(batch, "batch"):
                    fields.setdefault(path, []).append(_comparable(leaf))
        return fields


def _comparable(leaf: Any) -> Any:
    """A copy, so that no shared memory stays open."""
    if arrays.is_tensor(leaf):
        values = leaf.detach().cpu()
        return str(leaf.dtype), (values.float() if leaf.dtype == torch.bfloat16 else values).numpy().copy()
    if arrays.is_picture(leaf) or (arrays.is_ndarray(leaf) and leaf.dtype.kind in "biufc"):
        return "numpy", np.array(leaf)
    outline, block = flatten(leaf, bytearray)
    return type(leaf).__name__, np.frombuffer(outline + block, np.uint8)


def _are_equal(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        kind == other_kind and np.array_equal(values, others, equal_nan=values.dtype.kind in "fc")
        for (kind, values), (other_kind, others) in zip(first, second, strict=True)
    )


def _difference(path: str, reference: list[Any], changed: list[Any]) -> tuple[float, float]:
    """The mean, over the standard deviation, and the largest. Only pictures may differ."""
    forms = [[(kind, values.shape, values.dtype) for kind, values in side] for side in (reference, changed)]
    if forms[0] != forms[1] or any(len(shape) < 3 or dtype.kind not in "fu" for _, shape, dtype in forms[0]):
        raise DoesNotFit(f"it gave other values in {path}.")
    deviation = float(np.mean([values.std() for _, values in reference])) or 1.0
    errors = [np.abs(new.astype(np.float32) - old) for (_, old), (_, new) in zip(reference, changed, strict=True)]
    means = np.concatenate([error.reshape(len(error) if error.ndim > 3 else 1, -1).mean(axis=1) for error in errors])
    if not (means.mean() <= _MOST_MEAN_DIFFERENCE * deviation and means.max() <= _MOST_FOR_ONE_SAMPLE * deviation):
        raise DoesNotFit(
            f"it changed {path} by {means.mean() / deviation:.1%} of a standard deviation on average, and by "
            f"{means.max() / deviation:.1%} in one sample, which is too much."
        )
    return float(means.mean() / deviation), float(max(error.max() for error in errors))
