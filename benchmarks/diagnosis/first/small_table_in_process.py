import support
import torch
from torch.utils.data import DataLoader, TensorDataset


def main():
    training = DataLoader(TensorDataset(torch.randn(640, 20), torch.randn(640)), batch_size=32, shuffle=True)
    validation = DataLoader(TensorDataset(torch.randn(320, 20), torch.randn(320)), batch_size=32)
    for _epoch in range(3):
        for _features, _targets in training:
            support.train_step(30)
        for _features, _targets in validation:
            support.train_step(20)


if __name__ == "__main__":
    main()
