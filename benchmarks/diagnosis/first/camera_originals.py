import numpy as np
import support
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        return np.array(image.resize((224, 224), reducing_gap=1.0))


def main():
    loader = DataLoader(Photos(support.photos(160, 2000, 1500, grain=4)), batch_size=4, shuffle=True, num_workers=2)
    for _images in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
