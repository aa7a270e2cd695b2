"""Real gloo ranks, of which one reads slowly: `ranks.py SLOW_RANK [spawn|endless|api]`."""

import contextlib
import os
import sys
import time

import torch
import torch.distributed as distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Rows(Dataset):
    def __init__(self, is_slow):
        self.is_slow = is_slow

    def __len__(self):
        return 160 * distributed.get_world_size()

    def __getitem__(self, index):
        if self.is_slow:
            time.sleep(0.02)  # a slow disk
        return torch.randn(8) + index


def main(rank=None):
    rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID"))) if rank is None else rank
    ranks = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_NTASKS", 2)))
    distributed.init_process_group("gloo", f"file://{os.getcwd()}/rendezvous", rank=rank, world_size=ranks)
    torch.manual_seed(rank)
    rows = Rows(rank == int(sys.argv[1]))
    loader = DataLoader(rows, 4, sampler=DistributedSampler(rows), num_workers=1)  # training
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    recording = __import__("loadprof").record("shared") if "api" in sys.argv else contextlib.nullcontext()
    try:
        with recording:
            for epoch in range(1000 if "endless" in sys.argv else 1):
                loader.sampler.set_epoch(epoch)
                for batch in loader:
                    time.sleep(0.03)
                    model(batch).sum().backward()
    except RuntimeError:
        open(f"failed-{rank}.pt", "w").close()
        raise
    if not rank:
        print(model.module.weight.grad.sum().item().hex())
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2) if "spawn" in sys.argv else main()
