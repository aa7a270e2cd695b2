import numpy as np
import pandas as pd
import torch
from support import train_step
from torch.utils.data import DataLoader, Sampler, TensorDataset


class IdentityBatches(Sampler):
    """Each batch has four pictures of each of eight people."""

    def __init__(self, table, steps):
        self.table, self.steps = table, steps
        self.people = table["person"].unique()

    def __len__(self):
        return self.steps

    def __iter__(self):
        for _ in range(self.steps):
            batch = []
            for person in np.random.choice(self.people, 8, replace=False):
                rows = self.table.index[self.table["person"] == person]
                batch += np.random.choice(rows, 4, replace=False).tolist()
            yield batch


if __name__ == "__main__":
    labels = np.arange(100_000) % 500
    table = pd.DataFrame({"person": [f"person-{label:04}" for label in labels]}, dtype=object)
    dataset = TensorDataset(torch.randn(len(table), 64), torch.from_numpy(labels))
    for _features, _labels in DataLoader(dataset, batch_sampler=IdentityBatches(table, 44), num_workers=2):
        train_step(25)
