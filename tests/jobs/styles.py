"""Each dataset style under one start method. Prints a digest of every batch and of the random state."""

import hashlib
import os
import pickle
import random
import sys

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
from torchvision import transforms


class Mapped(Dataset):
    def __init__(self):
        self.transform = transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])

    def __len__(self):
        return 50

    def __getitem__(self, index):
        image = Image.fromarray(np.random.randint(0, 256, (24, 24, 3), dtype=np.uint8))
        return self.transform(image), random.random()


class Batched(Mapped):
    def __getitems__(self, indices):
        return [(image * 2, number) for image, number in (Mapped.__getitem__(self, index) for index in indices)]

    def __getitem__(self, index):
        raise AssertionError("__getitems__ must win")


class Streamed(IterableDataset):
    def __init__(self):
        self.source = Mapped()

    def __iter__(self):
        worker = get_worker_info()
        assert worker is None or type(worker.dataset) is Streamed
        return (self.source[index] for index in range(50)[slice(worker.id, None, 2) if worker else slice(None)])


if __name__ == "__main__":
    method, persistent = sys.argv[1], sys.argv[2] == "persistent"
    options = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": persistent}
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)
    digest = hashlib.sha256()
    for dataset in (Mapped(), Batched(), Streamed()):
        loader = DataLoader(dataset, 8, isinstance(dataset, Mapped), **({} if method == "none" else options))
        for _ in range(2):
            for images, numbers in loader:
                digest.update(images.numpy().tobytes() + numbers.numpy().tobytes())
        digest.update(pickle.dumps(dataset) + repr(sorted(vars(loader))).encode())
    digest.update(repr((random.getstate(), np.random.get_state()[1:], torch.get_rng_state().tolist())).encode())
    print(digest.hexdigest(), sys.path, torch.cuda.is_initialized(), os.environ.get("MARK"))
    sys.exit(7)
