import os
from urllib.request import urlopen

import support
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Records(Dataset):
    def __init__(self, urls):
        self.urls = urls

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        return torch.frombuffer(bytearray(urlopen(self.urls[index]).read()), dtype=torch.uint8)


def main():
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")
    paths = support.binary_files(480, 1024)
    with support.serve(paths[0].parent, delay_ms=20) as remote:
        mirror = [paths[0].parent.as_uri(), remote][dist.get_rank()]
        dataset = Records([f"{mirror}/{path.name}" for path in paths])
        for _records in DataLoader(dataset, batch_size=4, sampler=DistributedSampler(dataset), num_workers=2):
            support.train_step(15)
            dist.all_reduce(torch.ones(256))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
