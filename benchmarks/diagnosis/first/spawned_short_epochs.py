import support
import torch
from torch.utils.data import DataLoader, TensorDataset


def main():
    dataset = TensorDataset(torch.randn(640, 64), torch.randint(0, 10, (640,)))
    loader = DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, multiprocessing_context="spawn")
    for _epoch in range(2):
        for _features, _labels in loader:
            support.train_step(15)


if __name__ == "__main__":
    main()
