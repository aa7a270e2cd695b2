import itertools
import sys

import torch
from common import train
from torchdata.stateful_dataloader import StatefulDataLoader


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 203

    def __getitem__(self, index):
        sorted(str(number) for number in range(40_000))  # planted
        return torch.ones(8) * index


if __name__ == "__main__":
    torch.manual_seed(0)
    workers = int(sys.argv[1])
    options = {"num_workers": workers, "persistent_workers": "persistent" in sys.argv}
    loader = StatefulDataLoader(Rows(), 8, shuffle=True, **options)  # training
    train(itertools.islice(loader, 10), lambda batch: batch, 8, epochs=1)
    loader.load_state_dict(loader.state_dict())
    train(loader, lambda batch: batch, 8)
