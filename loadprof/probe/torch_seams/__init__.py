"""Every private name of torch that the probe relies on, and the patches that attach it there."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from loadprof.probe import compiler, patches
from loadprof.probe.config import session
from loadprof.probe.evidence.pauses import stop_watching_pauses
from loadprof.probe.fetching import metered
from loadprof.probe.gpu.starving import gpu_watch
from loadprof.probe.hooks import Function
from loadprof.probe.identity import registry
from loadprof.probe.journal import journal
from loadprof.probe.torch_seams import batches, coasting, fetchers, loaders, running, stateful, workers
from loadprof.probe.torch_seams.patching import patch_all

_PATCHES: dict[str, Callable[[Function], Function]] = {
    "DataLoader.__init__": loaders.loader_init,
    "_BaseDataLoaderIter.__init__": loaders.iterator_init,
    "_BaseDataLoaderIter._reset": loaders.iterator_reset,
    "_BaseDataLoaderIter.__next__": batches.next_batch,
    "_BaseDataLoaderIter._next_index": batches.next_index,
    "_MultiProcessingDataLoaderIter.__init__": workers.iterator_init,
    "_MultiProcessingDataLoaderIter._reset": workers.iterator_reset,
    "_MultiProcessingDataLoaderIter._shutdown_workers": workers.shutdown_workers,
    "_DatasetKind.create_fetcher": fetchers.create_fetcher,
    "_utils.fetch._MapDatasetFetcher.fetch": metered,
    "_utils.fetch._IterableDatasetFetcher.fetch": metered,
    "_utils.pin_memory.pin_memory": fetchers.pin_memory,
}


def install(dataloader: ModuleType) -> None:
    """Patch `torch.utils.data.dataloader`, completely or not at all."""
    if patch_all(dataloader, _PATCHES):
        for carrier in (dataloader._BaseDataLoaderIter, dataloader._utils.fetch._BaseDatasetFetcher):
            patches.replace(carrier, "_loadprof", None)


def start_recording(folder: str) -> None:
    """In a process that the launcher did not start: for the Python API, and in its workers."""
    if session.folder != folder:
        stop_recording()
        session.folder = folder
        journal.when_ended = stop_recording
        install(importlib.import_module("torch.utils.data.dataloader"))
        for name, install_in in ((stateful.MODULE, stateful.install), (compiler.RULES, compiler.install)):
            if name in sys.modules:
                install_in(sys.modules[name])


def stop_recording() -> None:
    """Leaves torch, and the iterators that are still alive, as they would be without us."""
    session.folder = fetchers.Adoption.tag = None
    patches.restore_all()
    stop_watching_pauses()
    gpu_watch.forget_loaders()
    for iterator in list(running.iterators):
        _release(iterator)
    running.iterators.clear()
    registry.forget_states()
    journal.forget()


def _release(iterator: Any) -> None:
    current = iterator._loadprof
    if current.coast:
        coasting.end(iterator, current)
    del iterator._loadprof
    if current.receiver:
        current.receiver.detach(iterator._worker_result_queue)
    if current.tag:
        iterator._collate_fn, iterator._dataset_kind = current.tag.collate, int(iterator._dataset_kind)
    fetcher = getattr(iterator, "_dataset_fetcher", None)
    if fetcher and (meter := vars(fetcher).pop("_loadprof", None)):
        fetcher.collate_fn = meter.collate_function
