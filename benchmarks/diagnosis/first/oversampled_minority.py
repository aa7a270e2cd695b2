import support
import torch
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler


def main():
    labels = (torch.arange(500) < 10).long()
    weights = 1 / torch.bincount(labels)[labels]
    sampler = WeightedRandomSampler(weights, num_samples=1280, replacement=True)
    dataset = TensorDataset(torch.randn(500, 30), labels)
    for _features, _labels in DataLoader(dataset, batch_size=32, sampler=sampler, num_workers=2):
        support.train_step(70)


if __name__ == "__main__":
    main()
