import numpy as np
from more_support import heartbeats
from support import train_step
from torch.utils.data import DataLoader, Dataset


def read_record(path):
    with np.load(path) as record:
        return record["trace"], int(record["label"])


class Hospital(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        trace, label = read_record(self.paths[index])
        return trace - trace.mean(), label


if __name__ == "__main__":
    dataset = Hospital(heartbeats(200)) + Hospital(heartbeats(184, cut=91))
    for _traces, _labels in DataLoader(dataset, batch_size=8, num_workers=2):
        train_step(50)
