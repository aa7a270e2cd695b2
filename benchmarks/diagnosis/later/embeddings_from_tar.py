import tarfile

import numpy as np
from more_support import embedding_archive
from support import train_step
from torch.utils.data import DataLoader, Dataset, random_split


class Archive:
    def __init__(self, path):
        self.tar = tarfile.open(path)  # noqa: SIM115
        self.members = self.tar.getmembers()

    def read(self, index):
        return self.tar.extractfile(self.members[index]).read()


class Embeddings(Dataset):
    def __init__(self, path, width):
        self.archive, self.width = Archive(path), width

    def __len__(self):
        return len(self.archive.members)

    def __getitem__(self, index):
        return np.frombuffer(self.archive.read(index), np.float32, self.width).copy()


if __name__ == "__main__":
    train, _test = random_split(Embeddings(embedding_archive(1000, 768), 768), [800, 200])
    for _batch in DataLoader(train, batch_size=16, shuffle=True, num_workers=2):
        train_step(70)
