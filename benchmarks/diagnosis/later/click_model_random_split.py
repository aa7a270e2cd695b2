import gc

import torch
from support import train_step
from torch.utils.data import DataLoader, TensorDataset, random_split


def load_clicks(count):
    users, items = torch.randint(10_000, (2, count))
    return TensorDataset(users, items, torch.randn(count, 8), torch.rand(count).round())


def make_loader(rows, size):
    return DataLoader(rows, batch_size=size, shuffle=True, num_workers=2)


if __name__ == "__main__":
    train, _test = random_split(load_clicks(250_000), [0.9, 0.1])
    gc.freeze()
    for _users, _items, _context, _clicked in make_loader(train, 4096):
        train_step(15)
