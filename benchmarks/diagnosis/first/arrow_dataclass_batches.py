from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import support
import torch
from torch.utils.data import DataLoader, Dataset


@dataclass
class Batch:
    columns: dict[str, torch.Tensor]
    size: int


class Trips(Dataset):
    def __init__(self, table):
        self.table = table

    def __len__(self):
        return self.table.num_rows

    def __getitems__(self, indices):
        return self.table.take(indices)


def collate(rows):
    return Batch({name: torch.tensor(rows[name].to_numpy()) for name in rows.column_names}, rows.num_rows)


def main():
    rng = np.random.default_rng(0)
    table = pa.table({name: rng.random(40 * 2048) for name in ("distance", "fare")})
    for _batch in DataLoader(Trips(table), batch_size=2048, shuffle=True, num_workers=2, collate_fn=collate):
        support.train_step(75)


if __name__ == "__main__":
    main()
