import numpy as np
import pandas as pd
from support import train_step
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler


class Accounts(Dataset):
    def __init__(self, table):
        self.table = table

    def __len__(self):
        return len(self.table)

    def __getitem__(self, index):
        row = self.table.iloc[index]
        return {"inputs": {"history": row.drop("fraud").to_numpy(np.float32, copy=True)}, "fraud": row["fraud"]}


def load_accounts(count, seed):
    rng = np.random.default_rng(seed)
    active = rng.random((count, 1)) < 0.4
    table = pd.DataFrame(rng.random((count, 12)) * active).add_prefix("month_")
    return table.assign(fraud=active[:, 0] & (rng.random(count) < 0.05)).astype(float)


if __name__ == "__main__":
    table = load_accounts(1000, seed=0)
    sampler = WeightedRandomSampler(np.where(table["fraud"], 50.0, 1.0), num_samples=256)
    options = {"batch_size": 16, "num_workers": 2, "persistent_workers": True}
    train = DataLoader(Accounts(table), sampler=sampler, **options)
    validation = DataLoader(Accounts(load_accounts(80, seed=1)), **options)
    for _epoch in range(2):
        for loader in (train, validation):
            for _batch in loader:
                train_step(110)
