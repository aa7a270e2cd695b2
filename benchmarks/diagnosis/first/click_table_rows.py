import support
import torch
from torch.utils.data import DataLoader, Dataset


class Clicks(Dataset):
    def __init__(self, count):
        self.features = torch.randn(count, 16)
        self.clicked = torch.randint(0, 2, (count,))

    def __len__(self):
        return len(self.features)

    def __getitem__(self, index):
        return self.features[index].float(), self.clicked[index].float()


def main():
    dataset = Clicks(45 * 8192)
    loader = DataLoader(dataset, batch_size=8192, num_workers=2)
    for _features, _clicked in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
