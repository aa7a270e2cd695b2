"""Loaders for `tuning.py`. As a script, it trains a tiny model on one; `get_workload` is the same for loadtune."""

import os
import sys
import time

import predicted
import torch
import workloads
from torch.utils.data import DataLoader, Subset


def dataset_of(name, folder):
    return {
        "imagenet": lambda: workloads.imagenet(folder),
        "latency": lambda: predicted.Synthetic(read_ms=5),
        "tiny-tensors": lambda: predicted.Synthetic(values=8, parts=100),
        "tensors": workloads.tensors,
    }[name]()


def loader(name, folder=None):
    batch_size = {"latency": 32, "tiny-tensors": 8}.get(name, workloads.BATCH)
    return DataLoader(dataset_of(name, folder), batch_size, shuffle=True, num_workers=0 if name == "tensors" else 2)


def long_epochs(folder):
    """So that the peers, which time whole loops, do not see mostly the starting of workers."""
    dataset = workloads.imagenet(folder)
    return Subset(dataset, list(range(len(dataset))) * (20_000 // len(dataset) + 1))


def new_model():
    return torch.nn.Linear(3, 10)


def train_step(model, optimizer, batch, device="cpu"):
    images, labels = batch
    loss = torch.nn.functional.cross_entropy(model(images[:, :, 0, 0].to(device)), labels.to(device) % 10)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def new_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def get_workload():
    from loadtune import Workload

    return Workload(
        "imagenet", lambda: long_epochs(os.environ["IMAGES"]), new_model, train_step, new_optimizer, workloads.BATCH
    )


if __name__ == "__main__":
    model, step_s = new_model(), float(sys.argv[2]) / 1000
    optimizer = new_optimizer(model)
    for batch in DataLoader(long_epochs(sys.argv[1]), workloads.BATCH, shuffle=True, num_workers=2):
        train_step(model, optimizer, batch)
        time.sleep(step_s)
