"""Prints what torch.compile made of a job, in which it wraps what the argument names."""

import queue
import sys
import threading
import time

import torch
from torch._dynamo.utils import counters
from torch.utils.data import DataLoader, Dataset

WHAT, WORKERS = sys.argv[1], int(sys.argv[2])
graphs = []


def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward


class Scale(torch.nn.Module):
    def forward(self, row):
        return row * 2 + 1


def shift(row):
    return row + 3


class Rows(Dataset):
    def __init__(self):
        self.transform = torch.nn.Sequential(Scale(), torch.nn.Tanh())
        self.last = shift
        if WHAT == "transform":
            self.transform, self.last = (
                torch.compile(f, backend=backend, fullgraph=True) for f in (self.transform, shift)
            )

    def __len__(self):
        return 160

    def __getitem__(self, index):
        time.sleep(0.001)
        return self.last(self.transform(torch.ones(8)))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 1)

    def forward(self, batch):
        hidden = self.first(batch.to(torch.float32))
        torch._dynamo.graph_break()
        return self.second(hidden).sum()


def prefetched(loader):
    batches = queue.Queue(2)
    threading.Thread(target=lambda: [*map(batches.put, loader), batches.put(None)], daemon=True).start()
    while (batch := batches.get()) is not None:
        yield batch


def epoch(model, loader):
    total = 0
    for batch in prefetched(loader) if WHAT == "thread" else loader:
        total += model(batch)
    return total


if __name__ == "__main__":
    torch.manual_seed(0)
    model, loader = Model(), DataLoader(Rows(), 4, num_workers=WORKERS)
    if WHAT in ("model", "thread"):
        model = torch.compile(model, backend=backend)
    run = torch.compile(epoch, backend=backend) if WHAT == "loop" else epoch
    for _ in range(2):
        print(run(model, loader).item().hex())
    print(graphs, sum(counters["graph_break"].values()))
