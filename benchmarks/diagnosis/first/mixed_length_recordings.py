import numpy as np
import soundfile
import support
from torch.utils.data import DataLoader, Dataset


class Loudness(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index], dtype="float32")
        frames = wave.reshape(100, -1)
        return np.sqrt(np.einsum("ft,ft->f", frames, frames) / frames.shape[1])


def main():
    paths = support.recordings(960, 1)[:800]
    for number, path in enumerate(support.recordings(5, 900)):
        paths.insert(90 + 155 * number, path)
    for _envelopes in DataLoader(Loudness(paths), batch_size=8, num_workers=2):
        support.train_step(22)


if __name__ == "__main__":
    main()
