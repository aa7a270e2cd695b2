"""What the diagnosis benchmark knows about one script: the planted causes, and how to run and cure it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """One training script and the diagnosis it deserves when it is confined to two CPUs."""

    # Relative to this folder, e.g. "first/pandas_lookup.py".
    script: str
    # A stage; "none" if the loader keeps up; None if the job fails too early or the question has no meaning.
    bottleneck: str | None
    # The planted finding ids in order: errors before warnings, then most time lost. Empty for a control.
    findings: tuple[str, ...] = ()
    # Text that occurs on exactly one line of the script: the guilty line for findings[0], if there is one.
    line: str | None = None
    # Exact (old, new) replacements, each old text occurring once, that turn the script into its cured twin.
    cure: tuple[tuple[str, str], ...] = ()
    # Words between `python` and the script, e.g. ("-m", "torch.distributed.run", "--nproc-per-node=2").
    launcher: tuple[str, ...] = ()
    # The runner mounts a /dev/shm of this size (unshare -rm), for the script and its twin.
    shm_mb: int | None = None
    # For a job that never ends: the runner sends SIGTERM this many seconds after starting it.
    stop_after_s: float | None = None
