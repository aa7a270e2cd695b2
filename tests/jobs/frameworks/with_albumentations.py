import glob

import albumentations
import cv2
import torch
from albumentations.pytorch import ToTensorV2
from common import train
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self):
        self.paths = sorted(glob.glob("photos/*/*"))
        steps = [
            albumentations.Resize(200, 200),
            albumentations.MedianBlur((15, 15), p=1),  # planted
            albumentations.RandomCrop(16, 16),
            ToTensorV2(),
        ]
        self.steps = albumentations.Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.steps(image=cv2.imread(self.paths[index]))["image"]


def seed(worker):
    torch.utils.data.get_worker_info().dataset.steps.set_random_seed(torch.initial_seed() % 2**32)


if __name__ == "__main__":
    torch.manual_seed(0)
    cv2.setNumThreads(0)
    loader = DataLoader(Photos(), 8, shuffle=True, num_workers=2, worker_init_fn=seed)  # training
    train(loader, lambda batch: batch, 3 * 16 * 16)
