"""A dataset with all four decorators, read by workers. Prints what the parent then knows."""

import json
import sys

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

import loadprof
from loadprof import timed


def helper(index):
    total = 0
    for step in range(3):
        total += step  # three times
    return total + index


class Double:
    def __call__(self, value):
        return value * 2


class Stacked(Dataset):
    def __init__(self):
        self.transform = timed(Double())

    def __len__(self):
        return 24

    @loadprof.timed
    @loadprof.profile_calls
    @loadprof.profile_lines(follow=[helper])
    @loadprof.profile_torch(quiet=True)
    def __getitem__(self, index):
        with timed("block"):
            return self.transform(torch.full((2,), helper(index)))


class Stream(IterableDataset):
    @loadprof.profile_lines
    def __iter__(self):
        for index in range(5):
            yield index + 1  # five times


if __name__ == "__main__":
    method, persistent = sys.argv[1], sys.argv[2] == "persistent"
    options = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": persistent}
    options = {} if method == "none" else options
    dataset = Stacked()
    dataset[0]  # A forked worker must not count this again.
    loader = DataLoader(dataset, 4, **options)
    total = sum(int(batch.sum()) for _ in range(2) for batch in loader)
    list(DataLoader(Stream(), 2, **({**options, "multiprocessing_context": "fork"} if options else {})))
    wall = Stacked.__getitem__
    calls = wall.__wrapped__
    lines = calls.__wrapped__
    hits = {(line.function.split(".")[-1], line.line): line.hits for line in lines.profiler.result.lines}
    found = {
        "total": total,
        "timed": wall.profiler.result.calls,
        "transform": dataset.transform.profiler.result.calls,
        "calls": {row.function: row.calls for row in calls.profiler.result.functions}["helper"],
        "lines": hits["helper", helper.__code__.co_firstlineno + 3],
        "operators": {row.name: row.calls for row in lines.__wrapped__.profiler.result.operators}["aten::full"],
        "yields": max((line.line, line.hits) for line in Stream.__iter__.profiler.result.lines)[1],
    }
    print(json.dumps(found))
