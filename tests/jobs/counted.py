"""Loaders in which it is known how often each line runs, and which one is hot."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, default_collate

import loadprof


def smooth(value):
    for _ in range(3):
        value = value + 0  # three per sample
    time.sleep(0.004)  # the hot line
    return value


class Blur:
    def __call__(self, value):
        return smooth(value)  # calls the helper


class Scale(nn.Module):
    def forward(self, value):
        if int(value[0]) == 37:
            return rarely(value)
        return value * 1  # in forward


def rarely(value):
    return value  # once in forty


class Chain:
    def __init__(self, *steps):
        self.steps = steps

    def __call__(self, value):
        for step in self.steps:
            value = step(value)  # each step
        return value


class Numbers(Dataset):
    def __init__(self):
        self.transform = Chain(Chain(Blur()), Scale())

    def __len__(self):
        return 40

    def __getitem__(self, index):
        with loadprof.span("lookup", stage="decode"):
            value = torch.full((3,), index)  # in the dataset
        return self.transform(value)


class InOrder(Sampler):
    def __iter__(self):
        for index in range(40):
            yield int(index)  # in the sampler


def collate(samples):
    return default_collate(samples)  # in collate


def make_loader():
    return DataLoader(Numbers(), 4, sampler=InOrder(), collate_fn=collate, num_workers=2)


class Stream(IterableDataset):
    def __iter__(self):
        for index in range(10):
            yield Blur()(torch.full((3,), index))  # streamed


def stream():
    return DataLoader(Stream(), 4, num_workers=2, drop_last=True)


class Pooled(Numbers):
    def __getitems__(self, indices):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(self.__getitem__, indices))


def pooled():
    return DataLoader(Pooled(), 4, num_workers=1)


class Chatty(Numbers):
    def __getitem__(self, index):
        total = sum(step for step in range(20_000))
        time.sleep(0.02)  # slower, but for the profiler
        return total


class Photographs(Dataset):
    def __init__(self):
        from torchvision import transforms

        self.jpeg = io.BytesIO()
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (700, 700, 3), np.uint8)).save(self.jpeg, "JPEG")
        tail = transforms.Lambda(lambda image: image.size)  # a lambda
        self.transform = transforms.Compose([transforms.CenterCrop(8), tail])

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.transform(Image.open(io.BytesIO(self.jpeg.getvalue())))


if __name__ == "__main__":
    method, kept = sys.argv[1], sys.argv[2] == "persistent"
    workers = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": kept}
    loader = DataLoader(Numbers(), 4, sampler=InOrder(), collate_fn=collate, **({} if method == "none" else workers))
    if "distributed" in sys.argv:
        torch.distributed.init_process_group("gloo")
    if "profiler" in sys.argv:
        with torch.profiler.profile() as own:
            for batch in loader:
                batch.cumsum(0)
        print(sum(event.count for event in own.key_averages() if event.key == "aten::cumsum"))
        sys.exit()
    try:
        for _ in range(1 if "short" in sys.argv else 1000):
            for batch in loader:
                with loadprof.span("step"):
                    batch.cumsum(0)
                if "distributed" in sys.argv:
                    torch.distributed.all_reduce(batch)
    finally:
        print("ended by itself")
