import numpy as np
import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Reverb:
    def __call__(self, wave):
        response = np.random.randn(2000) * np.exp(-np.arange(2000) / 400)
        wet = np.convolve(wave, response)
        return wet[: len(wave)].astype(np.float32)


class Clips(Dataset):
    def __init__(self, paths, transform):
        self.paths = paths
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index])
        return self.transform(wave), index % 10


def main():
    loader = DataLoader(Clips(support.recordings(960, 1)[:600], Reverb()), batch_size=12, shuffle=True, num_workers=2)
    for _waves, _labels in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
