import cv2
import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Jitter:
    def __call__(self, image):
        for _ in range(4):
            matrix = cv2.getRotationMatrix2D((128, 128), np.random.uniform(-5, 5), 1.0)
            image = cv2.GaussianBlur(cv2.warpAffine(image, matrix, (256, 256)), (3, 3), 0)
        return image


class Slices(Dataset):
    def __init__(self, volume, transform):
        self.volume = volume
        self.transform = transform

    def __len__(self):
        return len(self.volume)

    def __getitem__(self, index):
        return self.transform(self.volume[index])


def init_worker(worker_id):
    cv2.setNumThreads(64)


def main():
    volume = np.random.default_rng(0).integers(0, 256, (960, 256, 256), dtype=np.uint8)
    loader = DataLoader(Slices(volume, Jitter()), batch_size=16, num_workers=2, worker_init_fn=init_worker)
    for _images in loader:
        support.train_step(12)


if __name__ == "__main__":
    main()
