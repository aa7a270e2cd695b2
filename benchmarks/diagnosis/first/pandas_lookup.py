import numpy as np
import pandas as pd
import support
import torch
from torch.utils.data import DataLoader, Dataset


class Patients(Dataset):
    def __init__(self, table, ids):
        self.table = table
        self.ids = ids

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        patient = self.ids[index]
        row = self.table[self.table["patient"] == patient].iloc[0]
        features = torch.tensor([row["age"], row["weight"]], dtype=torch.float32)
        return features, int(row["outcome"])


def main():
    rng = np.random.default_rng(0)
    count = 4_000_000
    table = pd.DataFrame({"patient": np.arange(count), "age": rng.random(count), "weight": rng.random(count)})
    table["outcome"] = rng.integers(0, 2, count)
    loader = DataLoader(Patients(table, rng.permutation(count)[:1200]), batch_size=24, num_workers=2)
    for _features, _outcomes in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
