"""What a launcher's environment says about this process's place in a job."""

from __future__ import annotations

from collections.abc import Mapping

# Each launcher's variables for the rank and for their number. An inner launcher comes before those around it.
_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def place_in(environment: Mapping[str, str]) -> tuple[int, int | None] | None:
    """The rank, and how many there are."""
    for names in _VARIABLES:
        rank, size = (environment.get(name, "") for name in names)
        if rank.isdecimal():
            # In a batch script SLURM_NTASKS is the allocation's, and there is no step.
            if not size and names[0] == "SLURM_PROCID" and (int(rank) or "SLURM_STEP_ID" in environment):
                size = environment.get("SLURM_NTASKS", "")
            return int(rank), int(size) if size.isdecimal() else None
    return None
