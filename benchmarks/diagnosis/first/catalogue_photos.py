import numpy as np
import pandas as pd
import support
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms


class Products(Dataset):
    def __init__(self, paths, prices, transform):
        self.paths = paths
        self.prices = prices
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        price = self.prices.groupby("product")["price"].mean()[index]
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), price


def main():
    sales = np.arange(500_000)
    prices = pd.DataFrame({"product": sales % 512, "price": np.sqrt(sales)})
    steps = [transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), transforms.RandomCrop(160), transforms.PILToTensor()]
    dataset = Products(support.photos(512, 256, 256)[:200], prices, transforms.Compose(steps))
    for _images, _prices in DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
