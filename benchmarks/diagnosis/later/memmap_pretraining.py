import numpy as np
import torch
from more_support import token_file
from support import train_step
from torch.utils.data import DataLoader, Dataset, RandomSampler


class Contexts(Dataset):
    def __init__(self, path, length):
        self.tokens = np.memmap(path, np.uint16, mode="r")
        self.length = length

    def __len__(self):
        return len(self.tokens) // self.length

    def __getitem__(self, index):
        return torch.from_numpy(self.tokens[index * self.length : (index + 1) * self.length].astype(np.int32))


if __name__ == "__main__":
    dataset = Contexts(token_file(150_000_000), 2048)
    sampler = RandomSampler(dataset, replacement=True, num_samples=80 * 48)
    for _tokens in DataLoader(dataset, batch_size=48, sampler=sampler, num_workers=2):
        train_step(50)
