"""Loaders whose samples, storages and identities are easy to get wrong."""

import contextlib
import copy
import inspect
import threading

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, SequentialSampler


def named(name, base=Dataset, length=40, **methods):
    return type(name, (base,), {"__len__": lambda self: length, "__getitem__": lambda self, index: index, **methods})()


def consume(loader):
    for _ in loader:
        pass


def helper(dataset):
    return DataLoader(dataset, 4)


class Subclass(DataLoader):
    def __init__(self, dataset):
        super().__init__(dataset, 4)


consume(DataLoader(named("Ragged"), batch_sampler=[[0], [1, 2, 3], [4, 5]], num_workers=2))
rows = named("WholeBatches", __getitem__=lambda self, indices: torch.tensor(indices))
consume(DataLoader(rows, None, sampler=BatchSampler(SequentialSampler(rows), 16, False), num_workers=1))
ready = named("Prebatched", IterableDataset, __iter__=lambda self: iter([(torch.ones(5, 3), torch.ones(5))] * 4))
consume(DataLoader(ready, None, num_workers=1))
consume(DataLoader(named("Unbatched", __getitem__=lambda self, index: (torch.ones(3, 2), index)), None))
consume(DataLoader(named("Dropped", IterableDataset, __iter__=lambda self: iter(range(10))), 4, drop_last=True))
if "in_order" in inspect.signature(DataLoader).parameters:
    consume(DataLoader(named("Unordered"), 7, num_workers=2, in_order=False))


def fail_once(self, index):
    if index == 15_000:
        raise ValueError
    return index


# Fast enough for most batches to go round the probe's wrappers.
batches, seen = iter(DataLoader(named("Fast", length=20_003, __getitem__=fail_once), 10)), []
for _ in range(2001):
    with contextlib.suppress(ValueError):
        seen += next(batches).tolist()
assert seen == [*range(15_000), *range(15_010, 20_003)]

consume(DataLoader(named("FastToTheEnd", length=20_003), 10))
# The short batch is prefetched and never delivered. In the next epoch, that task's batch is full.
indices = list(range(6))
cut_short = DataLoader(named("CutShort"), 4, sampler=indices, num_workers=1, persistent_workers=True)
next(iter(cut_short))
indices += [6, 7]
consume(cut_short)

pair = named("TwoTensors", __getitem__=lambda self, index: (torch.ones(1000), index))
consume(DataLoader(pair, 4, num_workers=1))
consume(DataLoader(named("Numpy"), 4, num_workers=1, collate_fn=lambda samples: np.ones(100_000, np.uint8)))
consume(DataLoader(named("Views"), 4, num_workers=1, collate_fn=lambda samples: torch.ones(50_000)[:4].chunk(4)))

first = helper(named("First"))
second = helper(named("Second"))
for _ in zip(first, second, strict=True):
    pass
twin = named("Twins")
for loader in [DataLoader(twin, 4) for _ in range(2)]:
    consume(loader)
rebuilt = named("Rebuilt")
for _ in range(3):
    loader = DataLoader(rebuilt, 4)
    consume(loader)
consume(Subclass(named("Subclassed")))  # the subclassed line
consume(copy.copy(helper(named("Copied"))))
next(iter(DataLoader(named("Peeked"), 4, num_workers=1)))
DataLoader(named("NeverIterated"))
threads = [threading.Thread(target=consume, args=[helper(named(f"Thread{number}"))]) for number in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
