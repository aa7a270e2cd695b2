import support
import torch
from torch.utils.data import DataLoader, Dataset


class Blocks(Dataset):
    def __init__(self):
        self.tokens = torch.randint(0, 50_000, (12_000_000,), dtype=torch.int32).numpy()

    def __len__(self):
        return 60

    def __getitem__(self, index):
        start = index * 16 * 1024
        block = torch.from_numpy(self.tokens)[start : start + 16 * 1024]
        return block.view(16, 1024)


def main():
    for _tokens in DataLoader(Blocks(), batch_size=None, shuffle=True, num_workers=2):
        support.train_step(10)


if __name__ == "__main__":
    main()
