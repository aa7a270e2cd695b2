"""Sources for `sweep` and `placement`."""

import time

import torch
from torch.utils.data import DataLoader, Dataset, Subset, get_worker_info
from torchvision import transforms

print("imported")


class Remote(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        if get_worker_info() and get_worker_info().num_workers == 3:
            raise ValueError("=three is too many")
        time.sleep(0.01)
        return torch.zeros(1000)


def remote():
    return DataLoader(Remote(), 2)


class Pictures(Dataset):
    def __init__(self):
        self.pixels = torch.rand(8, 3, 24, 24)
        self.transform = transforms.Compose(
            [
                lambda index: self.pixels[index],
                transforms.RandomHorizontalFlip(),
                transforms.ColorJitter(0.5),
                transforms.Normalize(0.5, 0.5),
            ]
        )

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.transform(index), 0


def pictures():
    return DataLoader(Subset(Pictures(), range(8)), 4, num_workers=1)
