"""From a SOURCE to what is tuned."""

from __future__ import annotations

from pathlib import Path

from loadprof.errors import BadUsage
from loadprof.experiments.tune.timing import Subject
from loadprof.recording import events
from loadprof.recording.writer import Writer
from loadprof.workloads.building import build
from loadprof.workloads.checks import check_batch_size
from loadprof.workloads.driver import consumer_step
from loadprof.workloads.plan import Plan
from loadprof.workloads.progress import Status
from loadprof.workloads.training import Trainer


def subject_of(plan: Plan, run: Path, wanted: str | None, writer: Writer, status: Status) -> Subject:
    loaders = build(plan, status, run)
    names = [type(loader.dataset).__name__ for loader in loaders]
    chosen = [loader for loader, name in zip(loaders, names, strict=True) if (wanted or name).lower() == name.lower()]
    if not chosen:
        raise BadUsage(f"with a SOURCE, --loader is a dataset's class: {', '.join(dict.fromkeys(names))}.")
    if len(chosen) > 1:
        writer.write([events.Notice(f"{plan.source.label} gave several loaders, and this is the first.")])
    check_batch_size(chosen[0], plan.settings.get("batch_size"), plan.source.label)
    step, device = consumer_step(plan), None
    consumer = f"a step of {plan.step_ms:g} ms" if plan.step_ms else None
    if isinstance(step, Trainer):
        consumer, device = f"{plan.model} on {step.device}", None if step.device.type == "cpu" else str(step.device)
    return Subject(chosen[0], plan.source.label, step, consumer, bool(plan.epochs), device=device)
