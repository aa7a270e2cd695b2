import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Tokens(Dataset):
    def __init__(self, path):
        self.tokens = np.memmap(path, np.uint16, "r").reshape(-1, 16384)

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return self.tokens[index, ::16].astype(np.int64)


def main():
    (path,) = support.binary_files(1, 320 * 2**20)
    for _tokens in DataLoader(Tokens(path), batch_size=128, num_workers=2):
        support.train_step(55)


if __name__ == "__main__":
    main()
