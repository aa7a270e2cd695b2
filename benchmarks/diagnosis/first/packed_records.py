import numpy as np
import support
from torch.utils.data import DataLoader, Dataset

RECORD = 4000


class Records(Dataset):
    def __init__(self, path):
        self.count = path.stat().st_size // RECORD
        self.file = path.open("rb", buffering=2**20)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        record = np.zeros(RECORD, np.uint8)
        self.file.seek(index * RECORD)
        self.file.readinto(record)
        return record


def main():
    (path,) = support.binary_files(1, 2560 * RECORD)
    for _records in DataLoader(Records(path), batch_size=64, num_workers=2):
        support.train_step(60)


if __name__ == "__main__":
    main()
