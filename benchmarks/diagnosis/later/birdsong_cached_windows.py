import functools
import random

import numpy as np
import soundfile
from support import SAMPLE_RATE, recordings, train_step
from torch.utils.data import DataLoader, Dataset


@functools.cache
def read_window(path, start):
    return soundfile.read(path, start=start, frames=5 * SAMPLE_RATE)[0]


class Windows(Dataset):
    def __init__(self, paths, per_file):
        self.paths, self.per_file = paths, per_file

    def __len__(self):
        return len(self.paths) * self.per_file

    def __getitem__(self, index):
        wave = read_window(self.paths[index // self.per_file], random.randrange(25 * SAMPLE_RATE))
        return wave.astype(np.float32)


if __name__ == "__main__":
    dataset = Windows(recordings(18, 30), per_file=20)
    loader = DataLoader(dataset, batch_size=12, shuffle=True, num_workers=2, persistent_workers=True)
    for _epoch in range(3):
        for _waves in loader:
            train_step(65)
