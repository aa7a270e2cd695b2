import itertools

import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Fields(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return np.random.default_rng(index).random((128, 256), dtype=np.float32)


def main():
    loader = DataLoader(Fields(), batch_size=10, shuffle=True, num_workers=2, collate_fn=np.stack)
    batches = itertools.cycle(loader)
    for _step in range(90):
        next(batches)
        support.train_step(60)


if __name__ == "__main__":
    main()
