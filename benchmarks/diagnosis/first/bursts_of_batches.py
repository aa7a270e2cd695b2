from urllib.request import urlopen

import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Pages(Dataset):
    def __init__(self, urls):
        self.urls = urls

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        return np.frombuffer(urlopen(self.urls[index]).read(), np.uint8).reshape(32, 32).copy()


def main():
    paths = support.binary_files(480, 1024)[:64]
    with support.serve(paths[0].parent, delay_ms=100) as url:
        dataset = Pages([f"{url}/{path.name}" for path in paths])
        for step, _rows in enumerate(DataLoader(dataset, batch_size=None, num_workers=4), 1):
            if step % 4 == 0:
                support.train_step(200)


if __name__ == "__main__":
    main()
