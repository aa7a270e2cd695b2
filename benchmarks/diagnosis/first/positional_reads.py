import mmap
import os

import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Pairs(Dataset):
    def __init__(self, inputs, targets):
        self.inputs = inputs.open("rb")
        self.targets = targets.open("rb")
        self.mapped = mmap.mmap(self.targets.fileno(), 0, access=mmap.ACCESS_READ)

    def __len__(self):
        return 2560

    def __getitem__(self, index):
        source = os.pread(self.inputs.fileno(), 512, index * 512)
        target = self.mapped[index * 512 : (index + 1) * 512]
        return np.frombuffer(source, np.uint8).copy(), np.frombuffer(target, np.uint8).copy()


def main():
    dataset = Pairs(*support.binary_files(2, 2560 * 512))
    for _sources, _targets in DataLoader(dataset, batch_size=64, shuffle=True, num_workers=2):
        support.train_step(70)


if __name__ == "__main__":
    main()
