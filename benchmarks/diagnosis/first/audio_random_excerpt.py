import random

import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Excerpts(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        start = random.randrange(14 * support.SAMPLE_RATE)
        wave, _ = soundfile.read(self.paths[index], dtype="float32")
        return wave[start : start + 8000].copy()


def main():
    loader = DataLoader(Excerpts(support.recordings(960, 15)), batch_size=20, shuffle=True, num_workers=2)
    for _waves in loader:
        support.train_step(32)


if __name__ == "__main__":
    main()
