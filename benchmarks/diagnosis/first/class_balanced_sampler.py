import numpy as np
import support
import torch
from torch.utils.data import DataLoader, Sampler, TensorDataset


class BalancedBatches(Sampler):
    def __init__(self, labels, batches):
        self.labels = labels
        self.batches = batches

    def __len__(self):
        return self.batches

    def __iter__(self):
        for _ in range(self.batches):
            batch = []
            for label in np.random.choice(500, 32, replace=False):
                members = np.flatnonzero(self.labels == label)
                batch += np.random.choice(members, 2, replace=False).tolist()
            yield batch


def main():
    labels = np.arange(1_500_000) % 500
    dataset = TensorDataset(torch.randn(len(labels), 4), torch.from_numpy(labels))
    for _features, _labels in DataLoader(dataset, batch_sampler=BalancedBatches(labels, 60), num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
