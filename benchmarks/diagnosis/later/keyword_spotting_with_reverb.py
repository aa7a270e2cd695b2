import random

import numpy as np
import soundfile
from scipy import signal
from support import SAMPLE_RATE, recordings, train_step
from torch.utils.data import DataLoader, Dataset


class Reverb:
    def __init__(self, taps):
        self.decay = np.exp(-np.linspace(0, 6, taps))

    def __call__(self, wave):
        room = self.decay * np.random.standard_normal(len(self.decay))
        return signal.convolve(wave, room, mode="same", method="direct").astype(np.float32)


class Snippets(Dataset):
    def __init__(self, paths, seconds, transform):
        self.items = [(path, second) for path in paths for second in range(0, seconds - 1, 3)]
        self.transform = transform

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        path, second = self.items[index]
        start = second * SAMPLE_RATE + random.randrange(SAMPLE_RATE)
        wave = soundfile.read(path)[0][start : start + SAMPLE_RATE]
        return self.transform(wave), index % 12


if __name__ == "__main__":
    dataset = Snippets(recordings(18, 30), 30, transform=Reverb(9000))
    for _waves, _keywords in DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2):
        train_step(20)
