"""Loaders that give wrong data or will fail, and healthy ones that look like them. The argument picks a function."""

import faulthandler
import itertools
import json
import os
import random
import sys
import threading
import time
import zipfile

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, RandomSampler, get_worker_info


class Base(Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, index):
        return torch.full((8,), index), index


def run(dataset, step_ms=2, epochs=1, **settings):
    loader = DataLoader(dataset, **{"batch_size": 8, "num_workers": 2, **settings})
    for _ in range(epochs):
        for _ in loader:
            time.sleep(step_ms / 1000)


class Unsplit(IterableDataset):
    def __iter__(self):  # every worker reads it all
        for index in random.sample(range(400), 400):
            yield {"text": f"the text of record {index}", "noise": torch.rand(8)}


class Split(IterableDataset):
    def __init__(self):
        self.shuffler = random.Random(0)

    def __iter__(self):
        shards = self.shuffler.sample(range(8), 8)
        for shard in shards[get_worker_info().id :: 2]:
            for position in range(40):
                yield torch.full((8,), shard * 40 + position), position, torch.zeros(64)


class Constant(IterableDataset):
    def __iter__(self):
        return itertools.repeat(torch.ones(8), 200)


class WithReplacement(IterableDataset):
    def __iter__(self):
        return (torch.full((8,), random.randrange(300)) for _ in range(300))


class Noise:
    def __init__(self):
        self.rng = np.random.default_rng(0)  # cloned into each worker

    def __call__(self, value):
        return value + self.rng.random()


class OwnGenerator(Base):
    def __init__(self):
        self.steps = [Noise()]

    def __getitem__(self, index):
        return self.steps[0](index)


class GlobalGenerators(Base):
    def __getitem__(self, index):
        return random.random() + np.random.rand() + torch.rand(())


class SeededGlobal(GlobalGenerators):
    pass


class SeededBySample(Base):
    def __init__(self):
        self.rng = random.Random(0)

    def __getitem__(self, index):
        self.rng.seed(index)
        torch.manual_seed(index)
        return self.rng.random() + torch.rand(())


class SharedOffset(Base):
    def __init__(self):
        self.archive = zipfile.ZipFile("records.zip")  # opened before the fork

    def __getitem__(self, index):
        self.archive.fp.seek(index * 9000)
        return len(self.archive.fp.read(10))


class Positional(Base):
    def __init__(self):
        self.file = open("records.zip", "rb")  # noqa: SIM115

    def __getitem__(self, index):
        return len(os.pread(self.file.fileno(), 10, index))


class NoSetEpoch(Base):
    pass


class Peeked(Base):
    pass


def wrong_data():
    with zipfile.ZipFile("records.zip", "w") as archive:
        archive.writestr("records", bytes(2_000_000))
    for dataset in (Unsplit, Split, Constant, WithReplacement, OwnGenerator, SharedOffset, Positional):
        run(dataset())
    run(GlobalGenerators(), epochs=2, sampler=RandomSampler(range(160), replacement=True))
    run(SeededBySample(), epochs=2, shuffle=True)
    run(SeededGlobal(), worker_init_fn=lambda worker: np.random.seed(0))
    run(NoSetEpoch(), epochs=2, sampler=DistributedSampler(Base(), 2, 0))
    sampler = DistributedSampler(Base(), num_replicas=2, rank=1)
    loader = DataLoader(Peeked(), 8, sampler=sampler)
    next(iter(loader))
    for epoch in range(2):
        sampler.set_epoch(epoch)
        list(loader)


class Long(Base):
    def __len__(self):
        return 800


class Caching(Long):
    def __init__(self):
        self.cache = {}

    def __getitem__(self, index):
        self.cache[index] = np.ones(60_000)  # never evicted
        return index


def cache():
    run(Caching(), step_ms=15)


class Mapped(Long):
    def __init__(self):
        np.ones((800, 60_000)).tofile("mapped")
        self.rows = np.memmap("mapped", dtype=float, mode="r", shape=(800, 60_000))

    def __getitem__(self, index):
        return float(self.rows[index].sum())


def mapped():
    run(Mapped(), step_ms=15)


class Captions(Long):
    def __init__(self):
        self.captions = [f"{number:0200}" for number in range(400_000)]  # copied on read

    def __getitem__(self, index):
        return sum(map(len, self.captions[index * 500 : index * 500 + 500])) + len(self.captions[-index * 499])


def captions():
    run(Captions(), step_ms=15, shuffle=True)


def keep():
    sizes, kept = [], []
    for _, labels in DataLoader(Long(), 8, num_workers=2):
        sizes.append(len(labels))
        kept.append(labels)  # holds a descriptor
        time.sleep(0.01)


def cycle():
    for _ in itertools.islice(itertools.cycle(DataLoader(Long(), 8, num_workers=2)), 90):
        time.sleep(0.01)


def leak():
    kept = []
    for _ in range(4):
        kept.append(DataLoader(Base(), 8, num_workers=1, persistent_workers=True))  # a new one each time
        list(kept[-1])


def in_turn():
    streams = [iter(DataLoader(Base(), 8, num_workers=1)) for _ in range(4)]
    for _ in zip(*streams, strict=True):
        time.sleep(0.01)


def unpicklable():
    dataset = Base()
    dataset.steps = {"scale": lambda value: value}  # cannot be pickled
    run(dataset, multiprocessing_context="spawn")


class Faulty(Base):
    def __init__(self, fault):
        self.fault = fault

    def __getitem__(self, index):
        time.sleep(0.001)
        if index == 107:
            self.fault()
        return index


def hang():
    lock = threading.Lock()

    def wait():
        lock.acquire()  # held at the fork

    with lock:
        run(Faulty(wait))


def recover():
    run(Faulty(lambda: time.sleep(7)))


def segfault():
    run(Faulty(faulthandler._sigsegv))


def corrupt():
    run(Faulty(lambda: json.loads("{private")))  # a torn record


def endless():
    print("running", flush=True)
    run(Faulty(lambda: open("reached", "w").close()), epochs=1000, step_ms=50)


class Shard(IterableDataset):
    def __iter__(self):
        return iter(range(dist.get_rank() * 1000, dist.get_rank() * 1000 + (160, 80)[dist.get_rank()]))


class SlowOnOne(Base):
    def __getitem__(self, index):
        time.sleep(0.008 * dist.get_rank())
        return index


def on_rank(rank, make):
    dist.init_process_group("gloo", init_method=f"file://{os.path.abspath('meeting')}", rank=rank, world_size=2)
    for _ in make():
        time.sleep(0.005)
        dist.all_reduce(torch.zeros(1))


def unsharded():
    return DataLoader(Base(), 8, shuffle=True)


def uneven():
    return DataLoader(Shard(), 8)


def straggling():
    return DataLoader(SlowOnOne(), 4, sampler=DistributedSampler(Base()), num_workers=1)


if __name__ == "__main__":
    chosen = globals()[sys.argv[1]]
    if chosen in (unsharded, uneven, straggling):
        torch.multiprocessing.start_processes(on_rank, (chosen,), nprocs=2, start_method="fork", daemon=False)
    else:
        chosen()
