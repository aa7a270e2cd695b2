import threading
import time

import support
import torch
from torch.utils.data import DataLoader, Dataset


class Manifest(Dataset):
    def __init__(self):
        self.lock = threading.Lock()
        self.rows = torch.randn(1920, 16)

    def refresh(self):
        with self.lock:
            time.sleep(1)
            self.rows = self.rows.clone()

    def __len__(self):
        return 1920

    def __getitem__(self, index):
        self.lock.acquire()
        row = self.rows[index]
        self.lock.release()
        return row


def main():
    dataset = Manifest()
    refresher = threading.Thread(target=dataset.refresh)
    refresher.start()
    for _rows in DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2):
        support.train_step(45)


if __name__ == "__main__":
    main()
