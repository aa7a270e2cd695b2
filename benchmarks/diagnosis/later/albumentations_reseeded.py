import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import cv2
from support import photos, train_step
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Photos(Dataset):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(image=cv2.imread(str(self.paths[index])))["image"]


def seed_worker(worker_id):
    cv2.setNumThreads(0)
    worker = get_worker_info()
    worker.dataset.transform.set_random_seed(worker.seed % 2**32)


if __name__ == "__main__":
    steps = [albumentations.ElasticTransform(sigma=6, p=1), albumentations.RandomCrop(128, 128)]
    dataset = Photos(photos(88, 192, 160), albumentations.Compose(steps))
    loader = DataLoader(dataset, 4, shuffle=True, num_workers=2, worker_init_fn=seed_worker, persistent_workers=True)
    for _epoch in range(2):
        for _images in loader:
            train_step(80)
