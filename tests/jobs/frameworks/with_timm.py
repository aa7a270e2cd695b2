import sys

import timm.data
import timm.utils
import torch
from common import train


class Sharpen:
    def __call__(self, picture):
        sorted(str(number) for number in range(50_000))  # planted
        return picture


if __name__ == "__main__":
    timm.utils.random_seed(0)
    dataset = timm.data.create_dataset("", "photos")
    options = {"auto_augment": "rand-m9-n1", "re_prob": 0.25, "use_multi_epochs_loader": "multi" in sys.argv}
    options |= {"is_training": True, "num_workers": 2, "device": torch.device("cpu")}
    if "multi" in sys.argv:  # Its workers start as it is built.
        dataset.target_transform = Sharpen()
    loader = timm.data.create_loader(dataset, (3, 32, 32), 8, **options)  # training
    dataset.transform.transforms.insert(0, Sharpen())
    train(loader, lambda batch: batch[0], 3 * 32 * 32)
