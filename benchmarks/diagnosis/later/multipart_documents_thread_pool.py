from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support import binary_files, train_step
from torch.utils.data import DataLoader, Dataset


class Documents(Dataset):
    def __init__(self, documents):
        self.pool = ThreadPoolExecutor(max_workers=2)
        present = self.pool.map(lambda parts: all(map(Path.exists, parts)), documents)
        self.documents = [parts for parts, found in zip(documents, present, strict=True) if found]

    def __len__(self):
        return len(self.documents)

    def __getitem__(self, index):
        parts = self.documents[index]
        if len(parts) == 1:
            return np.fromfile(parts[0], np.uint8)
        pages = list(self.pool.map(Path.read_bytes, parts))
        return np.frombuffer(b"".join(pages), np.uint8)[:: len(pages)].copy()


if __name__ == "__main__":
    files = binary_files(352, 2048)
    documents = [[file] for file in files[:-3]]
    documents.insert(190, files[-3:])
    for _batch in DataLoader(Documents(documents), batch_size=8, num_workers=2):
        train_step(45)
