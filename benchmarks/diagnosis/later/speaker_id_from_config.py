from dataclasses import asdict, dataclass

import soundfile
import torch
from support import recordings, train_step
from torch.utils.data import DataLoader, Dataset


@dataclass
class LoaderConfig:
    batch_size: int = 12
    shuffle: bool = True
    num_workers: int = 0
    drop_last: bool = True


class Utterances(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index], dtype="int16")
        return torch.from_numpy(wave), index % 10


def fit(dataset, config):
    loader = DataLoader(dataset, **asdict(config))
    for _waves, _speakers in loader:
        train_step(30)


if __name__ == "__main__":
    fit(Utterances(recordings(540, 10)), LoaderConfig())
