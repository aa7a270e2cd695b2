"""Every finding's id, and the severities. docs/findings.md has an entry for each."""

ERROR, WARNING, INFO = SEVERITIES = ("error", "warning", "info")
IDS = (
    *("no-workers", "too-few-workers", "cpu-contention", "slow-storage", "hot-line", "slow-transform"),
    *("per-sample-overhead", "wasted-decode", "many-tensors", "large-transfer", "worker-restarts", "slow-samples"),
    *("shallow-prefetch", "gc-pauses", "slow-rank", "slow-stage"),
    *("memory-growth", "descriptor-growth", "shm-limit", "leaked-workers", "duplicate-samples"),
    *("repeated-randomness", "inherited-handle", "unpicklable", "uneven-ranks", "hang", "worker-died", "bad-sample"),
)


def trips(gate: str, finding_id: str, severity: str) -> bool:
    """A severity also covers those above it."""
    return gate == finding_id or (gate in SEVERITIES and severity in SEVERITIES[: SEVERITIES.index(gate) + 1])
