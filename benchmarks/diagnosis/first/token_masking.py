import random

import support
import torch
from torch.utils.data import DataLoader, Dataset


class RandomMask:
    def __init__(self, rate, seed):
        self.rate = rate
        self.random = random.Random(seed)

    def __call__(self, tokens):
        return [0 if self.random.random() < self.rate else token for token in tokens]


class Passages(Dataset):
    def __init__(self, transform):
        self.tokens = torch.randint(1, 30_000, (2560, 64))
        self.transform = transform

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return torch.tensor(self.transform(self.tokens[index].tolist())), self.tokens[index]


def main():
    for _masked, _targets in DataLoader(Passages(RandomMask(0.15, 42)), batch_size=64, shuffle=True, num_workers=2):
        support.train_step(70)


if __name__ == "__main__":
    main()
