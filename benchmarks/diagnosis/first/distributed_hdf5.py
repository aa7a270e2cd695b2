import os

import h5py
import support
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Signals(Dataset):
    def __init__(self, path):
        self.path = path
        self.signals = None

    def __len__(self):
        return 960

    def __getitem__(self, index):
        if self.signals is None:
            self.signals = h5py.File(self.path)["signals"]
        return self.signals[index]


def main():
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")
    dataset = Signals(support.hdf5_file((960, 2048), chunks=(1, 2048)))
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=24, sampler=sampler, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for _signals in loader:
            support.train_step(70)
            dist.all_reduce(torch.ones(256))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
