import numpy as np
import support
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Thumbnails(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.array(Image.open(self.paths[index]).convert("RGB"))


def download(folder):
    for index, path in enumerate(support.photos(2048, 64, 64)[:1280]):
        (folder / f"{index:05}.jpg").write_bytes(path.read_bytes()[: 900 if index == 1001 else None])


def main():
    paths = sorted(support.cached("scraped-thumbnails", download).iterdir())
    for _images in DataLoader(Thumbnails(paths), batch_size=20, num_workers=2):
        support.train_step(55)


if __name__ == "__main__":
    main()
