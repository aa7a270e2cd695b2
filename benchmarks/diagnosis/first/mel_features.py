import numpy as np
import soundfile
import support
from torch.utils.data import DataLoader, Dataset


def mel_filters(bands=80, bins=257):
    edges = (700 * (10 ** (np.linspace(0, 2840, bands + 2) / 2595) - 1) / 8000 * (bins - 1)).tolist()
    triples = [edges[band : band + 3] for band in range(bands)]
    rows = [[max(0.0, min((k - a) / (b - a), (c - k) / (c - b))) for k in range(bins)] for a, b, c in triples]
    return np.array(rows, dtype=np.float32)


class Commands(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index], dtype="float32")
        power = np.abs(np.fft.rfft(wave.reshape(-1, 500), 512)) ** 2
        return np.log1p(np.einsum("tf,mf->tm", power, mel_filters())), index % 10


def main():
    loader = DataLoader(Commands(support.recordings(960, 1)), batch_size=16, shuffle=True, num_workers=2)
    for _features, _labels in loader:
        support.train_step(12)


if __name__ == "__main__":
    main()
