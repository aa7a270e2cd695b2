from urllib.request import urlopen

import numpy as np
import torch
import torch.distributed as dist
from support import binary_files, serve, train_step
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Records(Dataset):
    def __init__(self, root, names):
        self.root, self.names = root, names

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        with urlopen(f"{self.root}/{self.names[index]}") as source:
            return np.frombuffer(source.read(), np.uint8).astype(np.float32)


def fit(dataset):
    sampler = DistributedSampler(dataset)
    sampler.set_epoch(0)
    gradients = torch.zeros(256)
    for _batch in DataLoader(dataset, batch_size=4, sampler=sampler, num_workers=2):
        train_step(25)
        dist.all_reduce(gradients)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    files = binary_files(352, 2048)
    with serve(files[0].parent, delay_ms=30) as url:
        root = files[0].parent.as_uri() if dist.get_rank() == 0 else url
        fit(Records(root, [file.name for file in files]))
    dist.destroy_process_group()
