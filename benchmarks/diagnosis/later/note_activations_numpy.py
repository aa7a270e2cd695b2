import numpy as np
from support import train_step
from torch.utils.data import DataLoader, Dataset


class Activations(Dataset):
    """Explains each spectrogram as a mixture of fixed note templates."""

    def __init__(self, count):
        rng = np.random.default_rng(0)
        self.spectrograms = rng.random((count, 256, 96), dtype=np.float32)
        self.templates = rng.random((256, 88), dtype=np.float32)

    def __len__(self):
        return len(self.spectrograms)

    def __getitem__(self, index):
        weights = np.ones((88, 96), dtype=np.float32)
        target = self.templates.T @ self.spectrograms[index]
        for _ in range(48):
            weights *= target / (self.templates.T @ (self.templates @ weights))
        return weights


if __name__ == "__main__":
    for _weights in DataLoader(Activations(176), batch_size=4, shuffle=True, num_workers=2):
        train_step(20)
