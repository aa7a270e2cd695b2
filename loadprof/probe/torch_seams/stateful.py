"""torchdata's StatefulDataLoader, which has its own copies of torch's constructor and of its iterator with workers."""

from __future__ import annotations

from types import ModuleType

from loadprof.probe.torch_seams import loaders, workers
from loadprof.probe.torch_seams.patching import patch_all

MODULE = "torchdata.stateful_dataloader.stateful_dataloader"
_PATCHES = {
    "StatefulDataLoader.__init__": loaders.loader_init,
    "_StatefulMultiProcessingDataLoaderIter.__init__": workers.iterator_init,
    "_StatefulMultiProcessingDataLoaderIter._reset": workers.iterator_reset,
    "_StatefulMultiProcessingDataLoaderIter._shutdown_workers": workers.shutdown_workers,
}


def install(module: ModuleType) -> None:
    patch_all(module, _PATCHES)
