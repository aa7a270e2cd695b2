from dataclasses import dataclass

import support
import torch
from torch.utils.data import DataLoader, Dataset


@dataclass
class Molecule:
    atoms: torch.Tensor
    bonds: torch.Tensor


class Molecules(Dataset):
    def __len__(self):
        return 960

    def __getitem__(self, index):
        size = 10 + index % 20
        return Molecule(torch.randn(size, 8), torch.randint(0, size, (2 * size, 2)))


def main():
    for _molecules in DataLoader(Molecules(), batch_size=24, shuffle=True, num_workers=2, collate_fn=list):
        support.train_step(50)


if __name__ == "__main__":
    main()
