from dataclasses import dataclass

import torch
from support import train_step
from torch.utils.data import DataLoader


@dataclass
class Report:
    step: int
    score: float
    source: object


class Evaluate:
    def __init__(self, dataset):
        self.dataset = dataset
        self.reports = []

    def __call__(self, step):
        loader = DataLoader(self.dataset, batch_size=32, num_workers=2, persistent_workers=True)
        score = 0.0
        for batch in loader:
            train_step(100)
            score += batch.mean().item()
        self.reports.append(Report(step, score, loader))


if __name__ == "__main__":
    callback = Evaluate(torch.randn(96, 64))
    train = DataLoader(torch.randn(960, 64), batch_size=32, shuffle=True, num_workers=2)
    for step, _batch in enumerate(train, 1):
        train_step(150)
        if step % 6 == 0:
            callback(step)
