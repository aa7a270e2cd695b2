import support
import torch
from torch.utils.data import DataLoader, Dataset


class Measurements(Dataset):
    def __init__(self, steps):
        self.values = torch.rand(1920, 16)
        self.steps = steps

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        value = self.values[index]
        for step in self.steps:
            value = step(value)
        return value


def main():
    dataset = Measurements([torch.sqrt, lambda value: torch.log(1 + value)])
    for _values in DataLoader(dataset, batch_size=32, num_workers=2, multiprocessing_context="spawn"):
        support.train_step(30)


if __name__ == "__main__":
    main()
