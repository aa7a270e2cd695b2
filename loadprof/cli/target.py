"""From the command line's target and options to the program that is launched."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loadprof.cli.options import LOADER_SETTINGS
from loadprof.errors import BadUsage
from loadprof.observe.launch import launched_now
from loadprof.probe.config import ProbeOptions
from loadprof.recording import events
from loadprof.workloads.plan import PYTHON, Plan, parse_source

# With a command, these would change what the job learns, or have nothing to act on.
_SOURCE_ONLY = {
    "batch_size": "-b",
    "epochs": "--epochs",
    "step_ms": "--step-ms",
    "seed": "--seed",
    "cold": "--cold",
    "arguments": "--arg",
}
_NEED_WORKERS = {
    "prefetch_factor": "--prefetch",
    "persistent_workers": "--persistent-workers",
    "multiprocessing_context": "--start-method",
}


@dataclass(frozen=True)
class Target:
    name: str
    program: list[str]
    probe: ProbeOptions
    launched: events.Launched


def resolve_target(verb: str, options: dict[str, Any]) -> Target:
    source, command = options["source"], options["command"]
    overrides = {name: options[name] for name in LOADER_SETTINGS if options[name] is not None}
    if overrides.get("num_workers") == 0:
        for name, flag in _NEED_WORKERS.items():
            if overrides.get(name):
                raise BadUsage(f"{flag} needs workers, and -j is 0. Leave one of them out.")
    probe = ProbeOptions(
        *(options["batches"], options["seconds"], overrides),
        driven=command is None,
        verb=verb,
        targets=options.get("targets", []),
        only_loader=options.get("only_loader"),
        warm_up=options.get("warm_up") or 0 if options["epochs"] else options.get("warm_up"),
        whole_epochs=bool(options["epochs"]),
    )
    if command is None:
        return _source_target(source, options, probe)
    if source is not None:
        raise BadUsage(f"got both a SOURCE ({source}) and a command after `--`. Give one of them.")
    for name, flag in _SOURCE_ONLY.items():
        if options[name] is not None and options[name] is not False and options[name] != {}:
            raise BadUsage(f"{flag} is for a SOURCE. With `-- COMMAND` that is up to your script, so leave it out.")
    script = next((word for word in command if word.endswith(".py")), command[0])
    return Target(_run_name(verb, Path(script).stem), command, probe, launched_now(verb, command, True, probe.targets))


def _source_target(text: str | None, options: dict[str, Any], probe: ProbeOptions) -> Target:
    source = parse_source(text)
    if options["arguments"] and source.kind != PYTHON:
        raise BadUsage("--arg is for a function, given as file.py:name.")
    plan = Plan(
        source,
        **{name: options[name] for name in ("arguments", "batches", "seconds", "epochs", "step_ms", "seed", "cold")},
    )
    # Enough to measure the same thing again; a later option on the same line wins.
    words = [text] if text else []
    for key, value in plan.arguments.items():
        words += ["--arg", f"{key}={value}"]
    for flag, name in (
        ("-j", "num_workers"),
        ("-b", "batch_size"),
        ("--epochs", "epochs"),
        ("--step-ms", "step_ms"),
    ):
        if options[name] is not None:
            words += [flag, f"{options[name]:.10g}"]
    # The driver keeps `run`'s limits itself. Those of the other verbs are the size of the probe's window.
    if probe.is_deep:
        plan = replace(plan, batches=None, seconds=None)
    else:
        probe = replace(probe, stop_after_batches=None, stop_after_seconds=None)
    launched = launched_now(probe.verb, words, False, probe.targets)
    return Target(_run_name(probe.verb, source.label), plan.command(), probe, launched)


def _run_name(verb: str, target: str) -> str:
    return target if verb == "run" else f"{verb}-{target}"
