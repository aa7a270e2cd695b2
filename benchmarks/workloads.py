"""The loaders that the benchmarks measure: plain PyTorch that knows nothing of loadprof.

As a script, it iterates one until its standard input closes, and logs its progress:

    python workloads.py NAME IMAGES LOG
"""

import re
import select
import sys
import time

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, RandomSampler, TensorDataset
from torchvision import datasets, transforms

BATCH = 64


def imagenet(folder):
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return datasets.ImageFolder(folder, transforms.Compose([*steps, normalize]))


class SmallImages(Dataset):
    """32x32 pixels in memory, handled as CIFAR's are."""

    def __init__(self):
        self.pixels = np.random.default_rng(0).integers(0, 256, (10_000, 32, 32, 3), dtype=np.uint8)
        steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        self.transform = transforms.Compose([*steps, transforms.Normalize((0.5,) * 3, (0.25,) * 3)])

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), index % 10


def tensors():
    return TensorDataset(torch.randn(50_000, 128), torch.randint(10, (50_000,)))


def endless(name, folder):
    """`name` may end in `-jN` for N workers, and then in `-gpu` for pinned batches that are copied to a GPU."""
    kind, given, gpu = re.fullmatch(r"(\w+)(?:-j(\d+))?(-gpu)?", name).groups()
    make, workers = {"imagenet": (lambda: imagenet(folder), 2), "32x32": (SmallImages, 2), "tensors": (tensors, 0)}[
        kind
    ]
    dataset = make()
    sampler = RandomSampler(dataset, num_samples=10**12)
    return DataLoader(dataset, BATCH, sampler=sampler, num_workers=int(given or workers), pin_memory=bool(gpu))


def main(name, folder, log_path):
    torch.manual_seed(0)
    loader, logged = endless(name, folder), 0
    with open(log_path, "w", buffering=1) as log:
        for batches, (inputs, _) in enumerate(loader, 1):
            if loader.pin_memory:
                inputs.cuda(non_blocking=True)
            # Only after whole bursts of one batch per worker.
            if batches % max(2, loader.num_workers) == 0 and (now := time.monotonic()) > logged + 0.05:
                logged = now
                log.write(f"{now} {batches * BATCH}\n")
                if select.select([sys.stdin], [], [], 0)[0]:
                    break


if __name__ == "__main__":
    main(*sys.argv[1:])
