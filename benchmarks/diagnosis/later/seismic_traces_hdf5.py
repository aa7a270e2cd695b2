from functools import cached_property

import h5py
import torch
from support import hdf5_file, train_step
from torch.utils.data import DataLoader, Dataset, Subset


class Traces(Dataset):
    def __init__(self, path):
        self.path = path
        with h5py.File(path) as file:
            self.count = len(file["signals"])

    @cached_property
    def signals(self):
        return h5py.File(self.path)["signals"]

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        trace = self.signals[index]
        return {"trace": torch.from_numpy(trace).float() / 64, "station": index % 32}


if __name__ == "__main__":
    traces = Traces(hdf5_file((12288, 2048), chunks=(256, 2048)))
    fold = Subset(traces, range(0, len(traces), 12))
    for _batch in DataLoader(fold, batch_size=24, shuffle=True, num_workers=2):
        train_step(25)
