"""From the command line's target and options to the program that is launched."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from loadprof.cli.planning import given, plan_of, settings_of
from loadprof.errors import BadUsage
from loadprof.observe.launch import launched_now
from loadprof.probe.config import ProbeOptions
from loadprof.recording import events
from loadprof.workloads import recipes
from loadprof.workloads.plan import Plan

_FLAGS = {"num_workers": "-j", "batch_size": "-b", "arguments": "--arg"}
_DESCRIBING = [
    *(field.name for field in fields(recipes.Recipe)),
    "split",
    "val_workers",
    "backend",
    "queue_size",
    "python",
]
_DESCRIBING += ["epochs", "step_ms", "model", "device"]
# With a command, these would change what the job learns, or have nothing to act on.
_SOURCE_ONLY = [*_DESCRIBING, "batch_size", "seed", "cold", "arguments", "log_every"]


@dataclass(frozen=True)
class Target:
    name: str
    program: list[str]
    probe: ProbeOptions
    launched: events.Launched


def resolve_target(verb: str, options: dict[str, Any]) -> Target:
    source, command = options["source"], options["command"]
    probe = ProbeOptions(
        *(options.get("batches"), options["seconds"], settings_of(options)),
        driven=command is None,
        verb=verb,
        targets=options.get("targets", []),
        only_loader=options.get("only_loader"),
        warm_up=options.get("warm_up") or 0 if options["epochs"] else options.get("warm_up"),
        whole_epochs=bool(options["epochs"]),
        cache_mb=options.get("cache_mb"),
    )
    if command is None:
        return _source_target(plan_of(verb, options, [options["backend"] or "torch"]), options, probe)
    if source is not None:
        raise BadUsage(f"got both a SOURCE ({source}) and a command after `--`. Give one of them.")
    for name in _SOURCE_ONLY:
        if name in given(options) or name in probe.overrides:
            raise BadUsage(
                f"{_flag(name)} is for a SOURCE. With `-- COMMAND` that is up to your script, so leave it out."
            )
    script = next((word for word in command if word.endswith(".py")), command[0])
    return Target(_run_name(verb, Path(script).stem), command, probe, launched_now(verb, command, True, probe.targets))


def _source_target(plan: Plan, options: dict[str, Any], probe: ProbeOptions) -> Target:
    # The driver keeps `run`'s limits itself. Those of the other verbs are the size of the probe's window.
    if probe.is_deep:
        plan = replace(plan, batches=None, seconds=None)
    else:
        probe = replace(probe, stop_after_batches=None, stop_after_seconds=None)
    if plan.source.kind != recipes.PYTHON:  # The driver builds these with the settings, which differ by split.
        probe = replace(probe, overrides={})
    launched = launched_now(probe.verb, words_of(options), False, probe.targets)
    return Target(_run_name(probe.verb, plan.source.label), plan.command(), probe, launched)


def words_of(options: dict[str, Any]) -> list[str]:
    """Enough to measure the same thing again; a later option on the same line wins."""
    words = [options["source"]] if options["source"] else []
    for key, value in options["arguments"].items():
        words += ["--arg", f"{key}={value}"]
    for name in ("num_workers", "batch_size", *_DESCRIBING):
        value = options.get(name)
        if value is True or (name == "holdout" and value == recipes.DEFAULT_HOLDOUT):
            words += [_flag(name)]
        elif value is not None and value is not False:
            text = (
                "x".join(map(str, value))
                if name == "shape"
                else f"{value:.10g}"
                if type(value) is float
                else str(value)
            )
            words += [_flag(name), text]
    return words


def _flag(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")


def _run_name(verb: str, target: str) -> str:
    return target if verb == "run" else f"{verb}-{target}"
