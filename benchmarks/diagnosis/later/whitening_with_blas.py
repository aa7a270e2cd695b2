import numpy as np
from support import train_step
from torch.utils.data import DataLoader, Dataset


class WhitenedFrames(Dataset):
    def __init__(self, count):
        rng = np.random.default_rng(0)
        self.frames = rng.random((count, 64, 256), dtype=np.float32)
        self.whitening = rng.random((256, 256), dtype=np.float32)

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        frames = self.frames[index] @ self.whitening
        return frames + np.random.normal(0, 0.01, 256).astype(np.float32)


if __name__ == "__main__":
    for _frames in DataLoader(WhitenedFrames(84), batch_size=2, shuffle=True, num_workers=2):
        train_step(100)
