import resource

import support
import torch
from torch.utils.data import DataLoader, TensorDataset


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    dataset = TensorDataset(torch.randn(1280, 32), torch.randint(0, 10, (1280,)), torch.arange(1280))
    results = []
    for _features, labels, ids in DataLoader(dataset, batch_size=16, num_workers=2):
        support.train_step(75)
        results.append((ids, labels))
    print(sum(len(ids) for ids, _ in results), "rows evaluated")


if __name__ == "__main__":
    main()
