import support
import torch
from torch.utils.data import DataLoader, Dataset


class Windows(Dataset):
    def __init__(self):
        self.readings = torch.randn(480, 256, 128)
        self.whitening = torch.randn(128, 128)

    def __len__(self):
        return len(self.readings)

    def __getitem__(self, index):
        window = self.readings[index] @ self.whitening
        return window.mean(0), index % 5


def init_worker(worker_id):
    torch.set_num_threads(2)


def main():
    torch.set_num_threads(1)
    loader = DataLoader(Windows(), batch_size=8, shuffle=True, num_workers=2, worker_init_fn=init_worker)
    for _windows, _labels in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
