import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import support
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Tiles(Dataset):
    def __init__(self, paths, transform):
        self.paths = paths
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = cv2.imread(str(self.paths[index]))
        return self.transform(image=image, mask=(image[..., 0] > 128).astype("uint8"))


def seed_worker(_number):
    worker = get_worker_info()
    worker.dataset.transform.set_random_seed(worker.seed % 2**32)


def main():
    cv2.setNumThreads(0)
    transform = A.Compose(
        [
            A.HorizontalFlip(),
            A.ElasticTransform(alpha=40, sigma=6, p=1),
            A.RandomBrightnessContrast(),
            A.RandomCrop(224, 224),
        ],
        seed=0,
    )
    dataset = Tiles(support.photos(512, 256, 256), transform)
    loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, worker_init_fn=seed_worker)
    for _batch in loader:
        support.train_step(25)


if __name__ == "__main__":
    main()
