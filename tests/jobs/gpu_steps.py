"""A loader that takes LOAD ms a batch, in front of a GPU that takes STEP ms.

    gpu_steps.py LOAD STEP WORKERS [OPTION...]

With `pretend`, the GPU is a clock that runs ahead of the host as a real one's queue does.
"""

import sys
import time
from types import SimpleNamespace

import torch
from torch.utils.data import DataLoader, Dataset

LOAD_S, STEP_S, WORKERS, OPTIONS = float(sys.argv[1]) / 1000, float(sys.argv[2]) / 1000, int(sys.argv[3]), sys.argv[4:]


class Slow(Dataset):
    def __len__(self):
        return 4 * 60

    def __getitem__(self, index):
        time.sleep(LOAD_S / 4)
        return torch.zeros(1 << (10 if "pretend" in OPTIONS else 18))


class Pretend:
    """Each question about memory finds more in use, so every `to` passes for a copy."""

    free_at = allocated = 0

    class Event:
        def __init__(self, enable_timing):
            self.at = None

        def record(self, stream):
            self.at = max(time.perf_counter(), Pretend.free_at)

        def query(self):
            return time.perf_counter() >= self.at

        def elapsed_time(self, other):
            assert self.query()
            assert other.query()
            return (other.at - self.at) * 1000

    @classmethod
    def memory(cls, index):
        cls.allocated += index
        return {"allocated_bytes": {"all": {"current": cls.allocated * index}}}

    def __init__(self):
        vars(torch.cuda).update(
            is_initialized=lambda: True,
            is_current_stream_capturing=lambda: False,
            device_count=lambda: 2,
            current_stream=lambda index: index,
            get_device_properties=lambda index: SimpleNamespace(name="Pretend"),
            memory_stats_as_nested_dict=self.memory,
            Event=self.Event,
            synchronize=None,
        )

    def step(self, batch):
        time.sleep(max(0, Pretend.free_at - time.perf_counter()))  # As a blocking copy does.
        batch.to(torch.float32)
        Pretend.free_at = time.perf_counter() + STEP_S


class Real:
    def __init__(self):
        self.weights = torch.zeros(1 << 20, device="cuda")
        torch.cuda._sleep(1000)
        torch.cuda.synchronize()
        started = time.perf_counter()
        torch.cuda._sleep(200_000_000)
        torch.cuda.synchronize()
        self.cycles = round(200_000_000 * STEP_S / (time.perf_counter() - started))

    def step(self, batch):
        torch.cuda.set_sync_debug_mode("default")
        self.batch = batch.cuda()
        torch.cuda._sleep(self.cycles)
        if "waits" in OPTIONS:
            torch.cuda.synchronize()
        torch.cuda.set_sync_debug_mode("error")  # For whatever runs until the next step.


if __name__ == "__main__":
    gpu = Pretend() if "pretend" in OPTIONS else Real()
    for batch in DataLoader(Slow(), 4, num_workers=WORKERS, pin_memory="pin" in OPTIONS):
        gpu.step(batch)
        if "waits" in OPTIONS and "pretend" in OPTIONS:
            time.sleep(STEP_S)
