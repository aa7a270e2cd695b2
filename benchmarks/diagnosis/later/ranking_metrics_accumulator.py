from collections import defaultdict

import torch
from more_support import desktop_file_limit
from support import train_step
from torch.utils.data import DataLoader, StackDataset


class RankingMetrics:
    def __init__(self):
        self.state = defaultdict(list)

    def update(self, **values):
        for name, value in values.items():
            self.state[name].append(value.detach().cpu())

    def compute(self):
        return {name: torch.cat(values).float().mean().item() for name, values in self.state.items()}


if __name__ == "__main__":
    desktop_file_limit()
    count = 1024
    dataset = StackDataset(features=torch.randn(count, 64), query=torch.arange(count), grade=torch.rand(count))
    metrics = RankingMetrics()
    for batch in DataLoader(dataset, batch_size=16, num_workers=2):
        train_step(85)
        metrics.update(query=batch["query"], grade=batch["grade"])
    print(metrics.compute())
