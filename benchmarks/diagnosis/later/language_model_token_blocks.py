import numpy as np
import torch
from support import train_step
from torch.utils.data import DataLoader, Dataset


class Blocks(Dataset):
    """Each item is a whole batch of consecutive sequences."""

    def __init__(self, tokens, rows, length, steps):
        self.tokens, self.rows, self.length, self.steps = tokens, rows, length, steps

    def __len__(self):
        return self.steps

    def __getitem__(self, step):
        size = self.rows * self.length
        block = torch.from_numpy(self.tokens)[step * size : (step + 1) * size]
        return block.view(self.rows, self.length)


if __name__ == "__main__":
    corpus = np.random.default_rng(0).integers(0, 50_000, 12_000_000)
    for _tokens in DataLoader(Blocks(corpus, 16, 512, steps=48), batch_size=None, shuffle=True, num_workers=2):
        train_step(10)
