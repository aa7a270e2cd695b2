import support
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main():
    transform = transforms.Compose(
        [transforms.ColorJitter(0.4, 0.4, 0.4, 0.1), transforms.RandomCrop(56), transforms.PILToTensor()]
    )
    dataset = datasets.ImageFolder(support.photo_folder(320, 64, 64), transform)
    for _images, _labels in DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2):
        support.train_step(75)


if __name__ == "__main__":
    main()
