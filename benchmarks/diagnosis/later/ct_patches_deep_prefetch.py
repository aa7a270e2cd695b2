import torch
from support import train_step
from torch.utils.data import DataLoader, Dataset


class Patches(Dataset):
    def __init__(self, volume, size, count):
        self.volume, self.size = volume, size
        self.corners = torch.randint(len(volume) - size, (count, 3)).tolist()

    def __len__(self):
        return len(self.corners)

    def __getitem__(self, index):
        z, y, x = self.corners[index]
        return self.volume[z : z + self.size, y : y + self.size, x : x + self.size]


if __name__ == "__main__":
    scan = torch.randint(-1000, 3000, (192, 192, 192), dtype=torch.int16)
    loader = DataLoader(Patches(scan, 64, count=300), batch_size=6, num_workers=2, prefetch_factor=16)
    for _patches in loader:
        train_step(50)
