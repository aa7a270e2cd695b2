import support
import torch
from torch.utils.data import DataLoader, TensorDataset


def main():
    dataset = TensorDataset(torch.randn(480, 64), torch.randint(0, 10, (480,)))
    loader = DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, multiprocessing_context="spawn")
    for _epoch in range(3):
        for _features, _labels in loader:
            support.train_step(10)


if __name__ == "__main__":
    main()
