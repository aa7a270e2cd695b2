import ctypes
import resource

import support
import torch
from torch.utils.data import DataLoader, Dataset

libc = ctypes.CDLL(None)


class Titles(Dataset):
    def __init__(self, titles):
        self.titles = titles

    def __len__(self):
        return 2560

    def __getitem__(self, index):
        length = libc.strlen(self.titles.get(index))
        return torch.tensor([index, length])


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    titles = {index: text.encode() for index, text in enumerate(support.sentences(2560)) if index != 2000}
    for _lengths in DataLoader(Titles(titles), batch_size=40, num_workers=2):
        support.train_step(55)


if __name__ == "__main__":
    main()
