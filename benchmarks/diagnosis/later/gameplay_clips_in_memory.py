import torch
from support import train_step
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __init__(self, frames, length):
        self.frames = frames.float().div_(255)
        self.length = length

    def __len__(self):
        return len(self.frames) - self.length

    def __getitem__(self, start):
        return {"video": self.frames[start : start + self.length], "action": start % 18}


def load_frames(count):
    return torch.randint(256, (count, 3, 160, 160), dtype=torch.uint8)


if __name__ == "__main__":
    loader = DataLoader(Clips(load_frames(384), length=32), batch_size=8, shuffle=True, num_workers=2)
    for _batch in loader:
        train_step(15)
