import support
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main():
    transform = transforms.Compose(
        [
            transforms.RandomHorizontalFlip(),
            transforms.GaussianBlur(9),
            transforms.RandomCrop(160),
            transforms.PILToTensor(),
        ]
    )
    dataset = datasets.ImageFolder(support.photo_folder(512, 256, 256), transform)
    for _images, _labels in DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
