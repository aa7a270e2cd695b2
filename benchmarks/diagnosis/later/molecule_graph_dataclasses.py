from dataclasses import dataclass

import torch
from support import train_step
from torch.utils.data import DataLoader, Dataset


@dataclass
class Graph:
    atoms: torch.Tensor
    positions: torch.Tensor
    bonds: torch.Tensor
    energy: torch.Tensor


@dataclass
class GraphBatch:
    graphs: list
    sizes: list


class Molecules(Dataset):
    def __len__(self):
        return 704

    def __getitem__(self, index):
        size = 10 + index % 30
        return Graph(torch.randint(9, (size,)), torch.randn(size, 3), torch.randint(size, (2 * size, 2)), torch.rand(1))


def collate(graphs):
    sizes = [len(graph.atoms) for graph in graphs]
    return GraphBatch(graphs, sizes)


if __name__ == "__main__":
    for _batch in DataLoader(Molecules(), batch_size=16, shuffle=True, num_workers=2, collate_fn=collate):
        train_step(20)
