import numpy as np
from more_support import memory_allowance
from support import train_step
from torch.utils.data import DataLoader, Dataset


def occupancy(points, cell=0.1):
    cells = (points / cell).astype(int)
    grid = np.full(np.maximum(cells.max(axis=0) + 1, 32), -1, dtype=np.float32)
    grid[tuple(cells.T)] = 1
    return grid.max(axis=2)[:32, :32]


class Sweeps(Dataset):
    def __init__(self, sweeps):
        self.sweeps = sweeps

    def __len__(self):
        return len(self.sweeps)

    def __getitem__(self, index):
        return occupancy(self.sweeps[index])


def load_sweeps(count):
    sweeps = np.random.default_rng(0).uniform(0, 3.2, (count, 500, 3))
    sweeps[250, 17] = (80, 80, 75)
    return sweeps


if __name__ == "__main__":
    dataset = Sweeps(load_sweeps(400))
    for _grids in DataLoader(dataset, batch_size=8, num_workers=2, worker_init_fn=memory_allowance(600)):
        train_step(45)
