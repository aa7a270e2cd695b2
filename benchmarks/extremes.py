"""Loaders at the ends of what people use. As a script, it builds 500 loaders and iterates each."""

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from workloads import SmallImages


def small(batch=64, workers=2):
    return DataLoader(SmallImages(), batch, shuffle=True, num_workers=workers)


def many_transforms():
    dataset = SmallImages()
    kinds = [type(f"Step{number}", (transforms.Normalize,), {}) for number in range(196)]
    dataset.transform.transforms += [kind(0, 1) for kind in kinds]
    return DataLoader(dataset, 16, num_workers=2)


class Client(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return torch.zeros(16) + index


if __name__ == "__main__":
    for loader in [DataLoader(Client(), 8) for _ in range(500)]:
        for _ in loader:
            pass
