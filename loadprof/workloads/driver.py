"""The small program that loadprof runs for a SOURCE, under the same probe as any command."""

from __future__ import annotations

import contextlib
import gc
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loadprof.diagnosis.failures import SHARED_MEMORY_FIX
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.probe.config import session
from loadprof.probe.failures import is_out_of_shared_memory, keep_frames
from loadprof.probe.journal import journal
from loadprof.probe.user_code import is_own_file
from loadprof.recording import events
from loadprof.workloads import cold, recipes
from loadprof.workloads.building import build
from loadprof.workloads.consuming import Consumer
from loadprof.workloads.plan import EXPLAINED, Plan
from loadprof.workloads.progress import Status


def main() -> None:
    plan = Plan.from_argument(sys.argv[1])
    try:
        with contextlib.closing(Status()) as status:
            journal.add(plan.as_event())
            loaders = build(plan, status, Path(session.folder).parent if session.folder else None)
            step = consumer_step(plan)
            while loaders:  # Each is let go, and its workers with it, before the next.
                drive(_checked(loaders.pop(0), plan), plan, status, step)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        sys.exit(explain(error))
    finally:
        gc.freeze()  # Collecting all of torch at exit would keep the report waiting for a second.


def consumer_step(plan: Plan) -> Callable[[Any], None] | None:
    if plan.model:
        from loadprof.workloads.training import Trainer

        return Trainer(plan.model, plan.device)
    step_s = (plan.step_ms or 0) / 1000
    return (lambda batch: time.sleep(step_s)) if step_s else None


def _checked(loader: Any, plan: Plan) -> Any:
    if plan.backend != "mxnet":
        from loadprof.workloads import checks

        checks.check_batch_size(loader, plan.settings.get("batch_size"), plan.source.label)
        if sample_bytes := plan.sample_bytes():
            checks.check_shared_memory(loader, sample_bytes)
    return loader


def drive(loader: Any, plan: Plan, status: Status, step: Callable[[Any], None] | None, **options: Any) -> None:
    """It changes `loader`. `options` are the Consumer's."""
    length = length_of(loader)
    if length == 0:  # Drawing it again and again would fill a batch.
        raise no_batches(plan.source.label)
    between_passes = _go_cold(loader, plan, status) if plan.cold else lambda: None
    if plan.backend != "mxnet":
        loader = _on_torch(loader, plan, between_passes, options)
    consumer = Consumer(loader, plan, status, step, **options)
    try:
        consumer.run(between_passes)
    finally:
        if not plan.epochs and (consumer.passes > 1 or consumer.batches > (length or consumer.batches)):
            journal.add(events.Notice("The dataset is small, so it was drawn again, without restarting workers."))
        getattr(step, "record", lambda: None)()
    if not consumer.batches:
        raise no_batches(plan.source.label)


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except TypeError:
        return None


def no_batches(label: str) -> LoadprofError:
    return LoadprofError(f"{label} gave no batches. Is its dataset empty, or smaller than a batch with drop_last?")


def _on_torch(loader: Any, plan: Plan, between_passes: Callable[[], None], options: dict[str, Any]) -> Any:
    from loadprof.workloads import checks
    from loadprof.workloads.queue_loader import QueueLoader
    from loadprof.workloads.redraw import make_endless

    if plan.backend == "queue":
        loader = QueueLoader.like(loader, plan.queue_size)
    if not plan.epochs:
        make_endless(loader, between_passes)
    if loader.pin_memory:
        checks.leave_pinning_to_us()
        options["on_first_batch"] = [*options.get("on_first_batch", []), checks.note_pinning]
    return loader


def _go_cold(loader: Any, plan: Plan, status: Status) -> Callable[[], None]:
    """Evicts the files now, and returns what keeps them cold from one pass to the next."""
    files = cold.files_of(loader.dataset)
    cold.evict_files(files, lambda done: status.update("Evicting files from the page cache", done))
    if plan.source.kind != recipes.PYTHON:
        return lambda: None  # Our own dataset evicts each file as it reads it.
    return lambda: threading.Thread(target=cold.evict_files, args=[files], daemon=True).start()


def message_of(error: Exception) -> str | None:
    """For our own errors, and for those that we can explain."""
    if is_out_of_shared_memory(error) or "Bus error" in str(error.__cause__ or error):
        return f"the workers ran out of shared memory in /dev/shm. {SHARED_MEMORY_FIX}"
    # torch puts the worker's traceback in front of the message.
    return (
        re.split(rf"\b{type(error).__name__}: ", str(error))[-1].strip() if isinstance(error, LoadprofError) else None
    )


def explain(error: Exception) -> int:
    """Our errors get one message, and the user's get their own traceback. Returns the exit status."""
    if message := message_of(error):
        say(message)
        return EXPLAINED + getattr(error, "exit_status", 1)
    keep_frames(error, lambda code: not is_own_file(code.co_filename) and "importlib" not in code.co_filename)
    traceback.print_exception(error)
    return 1
