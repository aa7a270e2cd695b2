import random

import numpy as np
import support
import torch
from torch.utils.data import DataLoader, Dataset


class NoisySeries(Dataset):
    def __init__(self):
        self.series = np.random.randn(640, 256).astype(np.float32)

    def __len__(self):
        return len(self.series)

    def __getitem__(self, index):
        start = random.randrange(128)
        window = self.series[index, start : start + 128] * np.random.uniform(0.8, 1.2)
        return torch.from_numpy(window) + 0.01 * torch.randn(128)


def main():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    loader = DataLoader(NoisySeries(), batch_size=32, shuffle=True, num_workers=2)
    for _epoch in range(2):
        for _windows in loader:
            support.train_step(70)


if __name__ == "__main__":
    main()
