from dataclasses import dataclass

import numpy as np
import support
import torch
from torch.utils.data import DataLoader


@dataclass
class Batch:
    items: torch.Tensor
    related: torch.Tensor


def collate(sessions):
    items = np.stack(sessions)
    related = np.array([[a[0] == b[0] or a[-1] == b[-1] for b in items] for a in items])
    return Batch(torch.from_numpy(items), torch.from_numpy(related))


def main():
    sessions = np.random.default_rng(0).integers(0, 1000, (60 * 512, 20))
    loader = DataLoader(sessions, batch_size=512, shuffle=True, num_workers=2, collate_fn=collate)
    for _batch in loader:
        support.train_step(27)


if __name__ == "__main__":
    main()
