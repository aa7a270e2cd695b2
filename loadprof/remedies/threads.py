"""More threads where a worker waits, and fewer where it computes."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from loadprof.remedies.wrapping import Loader, Wrapper, check_batched, with_settings


def concurrent_reads(loader: Loader, threads: int) -> Loader:
    """Load a batch's samples side by side. `__getitem__` must be safe to call from several threads.

    Samples keep their order. Draws from a global random generator go to whichever asks first.
    """
    check_batched(loader)
    if threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads!r}.")
    return with_settings(loader, dataset=_Concurrent(loader.dataset, _threads=threads))


class _Concurrent(Wrapper):
    _threads: int

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        return list(_pool(os.getpid(), self._threads).map(self.__wrapped__.__getitem__, indices))


@functools.cache
def _pool(pid: int, threads: int) -> ThreadPoolExecutor:
    """By process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "loadprof-read")


def one_thread_each(loader: Loader) -> Loader:
    """Turn off the thread pools of OpenCV, OpenMP and BLAS in each worker."""
    return with_settings(loader, worker_init_fn=functools.partial(_with_one_thread, loader.worker_init_fn))


def _with_one_thread(initialise: Callable[[int], None] | None, worker: int) -> None:
    from threadpoolctl import threadpool_limits

    if initialise:
        initialise(worker)
    torch.set_num_threads(1)
    threadpool_limits(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)
