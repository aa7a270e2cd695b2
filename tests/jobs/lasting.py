"""Jobs that go on for long, or change on the way. With HURRY=N, the probe takes each second for N."""

import gc
import os
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler


def hurry(factor):
    from loadprof.probe import journal

    for name in ("_OLD_NS", "_LEAST_BATCH_INTERVAL_NS", "_LEAST_OTHER_INTERVAL_NS", "_USUAL_INTERVAL_NS"):
        setattr(journal, name, getattr(journal, name) // factor)


class Files(Dataset):
    def __init__(self, length, slow_from=None):
        self.length, self.slow_from = length, slow_from

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if self.slow_from is not None and index >= self.slow_from:
            time.sleep(0.05)  # no longer cached
        return index


def cache_runs_out():
    for _ in DataLoader(Files(800, slow_from=500), 4, num_workers=2):
        time.sleep(0.04)


def many_batches():
    loader = DataLoader(range(100_001), 2)
    print(sum(len(batch) for _ in range(3) for batch in loader))


def stalls_once():
    class Rows(Files):
        def __getitem__(self, index):
            if index == 100_001:
                time.sleep(1.5)
            return index

    print(sum(len(batch) for batch in DataLoader(Rows(400_000), 2)))


def nearly_due():
    """Prints a worker's full collections after a few objects and after many, and whether its thresholds are its own."""

    class Keeping(Files):
        def __getitem__(self, index):
            kept.extend([] for _ in range((3_000, 100_000)[index]))
            return gc.get_stats()[2]["collections"] > self.before, gc.get_threshold() == own

    def bring_close(_):
        gc.freeze()  # A full collection also needs the old objects to have grown by a quarter.
        gc.collect()
        while gc.get_count()[2] <= own[2]:
            kept.append([])
        Keeping.before = gc.get_stats()[2]["collections"]

    kept, own = [], gc.get_threshold()
    (early, _), (late, restored) = DataLoader(Keeping(2), None, num_workers=1, worker_init_fn=bring_close)
    print(early, late, restored)


def many_epochs():
    loader = DataLoader(Files(22), 4, num_workers=1, persistent_workers="persistent" in sys.argv)
    print(sum(len(batch) for _ in range(100) for batch in loader))


def validates():
    validation = DataLoader(Files(20), 2)
    for step, _ in enumerate(DataLoader(Files(30, slow_from=0), 1), 1):
        time.sleep(0.01)
        for _ in validation if step % 10 == 5 else []:
            time.sleep(0.1)


def until_told():
    rows = Files(64, slow_from=0)
    for _ in DataLoader(rows, 2, sampler=RandomSampler(rows, num_samples=10**9), num_workers=1):
        if os.path.exists("stop"):
            break


if __name__ == "__main__":
    torch.manual_seed(0)
    if "HURRY" in os.environ:
        hurry(int(os.environ["HURRY"]))
    globals()[sys.argv[1]]()
