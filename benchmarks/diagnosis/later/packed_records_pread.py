import os
import random
import tarfile

import numpy as np
import torch
from more_support import embedding_archive
from support import train_step
from torch.utils.data import DataLoader, Dataset


class Packed(Dataset):
    def __init__(self, path):
        with tarfile.open(path) as archive:
            self.spans = [(member.size, member.offset_data) for member in archive]
        self.descriptor = os.open(path, os.O_RDONLY)
        self.rng = random

    def __len__(self):
        return len(self.spans)

    def __getitem__(self, index):
        vector = np.frombuffer(os.pread(self.descriptor, *self.spans[index]), np.float32)
        return torch.tensor(vector) * self.rng.uniform(0.9, 1.1) + 0.01 * torch.randn(len(vector))


if __name__ == "__main__":
    for _batch in DataLoader(Packed(embedding_archive(1000, 768)), batch_size=20, shuffle=True, num_workers=2):
        train_step(70)
