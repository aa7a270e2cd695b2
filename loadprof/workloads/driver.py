"""The small program that loadprof runs for a SOURCE, under the same probe as any command.

torch is imported late: mistakes are then reported at once, and the user's module gets to set its environment first.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import random
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from loadprof.diagnosis.failures import SHARED_MEMORY_FIX
from loadprof.errors import BadUsage, LoadprofError
from loadprof.messages import say
from loadprof.observe.limits import shared_memory
from loadprof.probe.config import session
from loadprof.probe.failures import is_out_of_shared_memory, keep_frames
from loadprof.probe.journal import journal
from loadprof.probe.user_code import is_own_file
from loadprof.recording import events
from loadprof.units import size
from loadprof.workloads import cold
from loadprof.workloads.consuming import Consumer
from loadprof.workloads.image_index import index_images
from loadprof.workloads.importing import import_source
from loadprof.workloads.plan import EXPLAINED, PYTHON, SAMPLE, Plan
from loadprof.workloads.progress import Status
from loadprof.workloads.sample import sample_folder

if TYPE_CHECKING:
    from torch.utils.data import DataLoader


def main() -> None:
    plan = Plan.from_argument(sys.argv[1])
    try:
        with contextlib.closing(Status()) as status:
            _follow(plan, status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        sys.exit(_explain(error))
    finally:
        gc.freeze()  # Collecting all of torch at exit would keep the report waiting for a second.


def _follow(plan: Plan, status: Status) -> None:
    source = plan.source
    journal.add(events.Driven(source.label, plan.step_ms, real_epochs=bool(plan.epochs), cold=plan.cold))
    if source.kind == PYTHON:
        _seed(plan.seed)
        status.announce(f"Importing {source.label}")
        target = import_source(source, plan.arguments)
    else:
        target = _images(plan, status)

    from loadprof.workloads.loaders import loaders_of

    for loader in loaders_of(target, source.label):
        _check_batch_size(loader, source.label)
        if source.kind != PYTHON:
            _check_shared_memory(loader)
        drive(loader, plan, status)


def _images(plan: Plan, status: Status) -> Any:
    folder = plan.source.location
    if plan.source.kind == SAMPLE:
        status.show("Importing torch, and preparing the sample images")
        with ThreadPoolExecutor(1) as pool:
            prepared = pool.submit(sample_folder)
            importlib.import_module("loadprof.workloads.images")
            folder = str(prepared.result())
        journal.add(events.Notice("No SOURCE was given, so this is the built-in sample with the ImageNet pipeline."))
    index = index_images(folder, lambda found: status.update(f"Indexing: {found:,} images"))
    status.show("Importing torch")

    from loadprof.workloads.images import Images

    _seed(plan.seed)
    return Images(index, stay_cold=plan.cold)


def _seed(seed: int | None) -> None:
    if seed is not None:
        import numpy
        import torch

        random.seed(seed)
        numpy.random.seed(seed)
        torch.manual_seed(seed)


def drive(loader: DataLoader[Any], plan: Plan, status: Status) -> None:
    from loadprof.workloads.redraw import make_endless

    try:
        length = len(loader)
    except TypeError:
        length = None
    between_passes = _go_cold(loader, plan, status) if plan.cold else lambda: None
    if not plan.epochs:
        make_endless(loader, between_passes)
    consumer = Consumer(loader, plan, status)
    try:
        consumer.run(between_passes)
    finally:
        if not plan.epochs and (consumer.passes > 1 or consumer.batches > (length or consumer.batches)):
            journal.add(events.Notice("The dataset is small, so it was drawn again, without restarting workers."))
    if not consumer.batches:
        raise LoadprofError(
            f"{plan.source.label} gave no batches. Is its dataset empty, or smaller than a batch with drop_last?"
        )


def _go_cold(loader: DataLoader[Any], plan: Plan, status: Status) -> Callable[[], None]:
    """Evicts the files now, and returns what keeps them cold from one pass to the next."""
    files = cold.files_of(loader.dataset)
    cold.evict_files(files, lambda done: status.update("Evicting files from the page cache", done))
    if plan.source.kind != PYTHON:
        return lambda: None  # Our own dataset evicts each file as it reads it.
    return lambda: threading.Thread(target=cold.evict_files, args=[files], daemon=True).start()


def _check_batch_size(loader: DataLoader[Any], label: str) -> None:
    wanted = session.options.overrides.get("batch_size")
    if wanted and loader.batch_size != wanted and type(loader.dataset).__name__ != events.WRAPPER_DATASET:
        raise BadUsage(
            f"-b cannot apply: {label} makes its batches in its own sampler or dataset. Change the size there."
        )


def _check_shared_memory(loader: DataLoader[Any]) -> None:
    from loadprof.workloads.images import SAMPLE_BYTES

    shm = shared_memory()
    # At the least, each worker fills one batch while the consumer holds another.
    needed = (loader.num_workers + 1) * (loader.batch_size or 1) * SAMPLE_BYTES
    if shm and loader.num_workers and needed > shm.free:
        raise LoadprofError(
            f"{loader.num_workers} workers with batches of {loader.batch_size} need at least {size(needed)} "
            f"of shared memory, and /dev/shm has {size(shm.free)} free. {SHARED_MEMORY_FIX}"
        )


def _explain(error: Exception) -> int:
    """Our errors get one message, and the user's get their own traceback. Returns the exit status."""
    if is_out_of_shared_memory(error) or "Bus error" in str(error.__cause__ or error):
        error = LoadprofError(f"the workers ran out of shared memory in /dev/shm. {SHARED_MEMORY_FIX}")
    if isinstance(error, LoadprofError):
        # torch puts the worker's traceback in front of the message.
        say(re.split(rf"\b{type(error).__name__}: ", str(error))[-1].strip())
        return EXPLAINED + error.exit_status
    keep_frames(error, lambda code: not is_own_file(code.co_filename) and "importlib" not in code.co_filename)
    traceback.print_exception(error)
    return 1
