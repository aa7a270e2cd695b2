import io
from urllib.request import urlopen

import numpy as np
import support
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Bucket(Dataset):
    def __init__(self, urls):
        self.urls = urls

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        body = urlopen(self.urls[index]).read()
        return np.array(Image.open(io.BytesIO(body)).convert("RGB"))


def main():
    root = support.photo_folder(2048, 64, 64)
    with support.serve(root, delay_ms=12) as url:
        urls = [f"{url}/{path.relative_to(root)}" for path in sorted(root.glob("*/*.jpg"))[:400]]
        for _images in DataLoader(Bucket(urls), batch_size=8, shuffle=True, num_workers=2):
            support.train_step(15)


if __name__ == "__main__":
    main()
