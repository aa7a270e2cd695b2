import support
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main():
    transform = transforms.Compose([transforms.CenterCrop(192), transforms.PILToTensor()])
    dataset = datasets.ImageFolder(support.photo_folder(2048, 256, 256), transform)
    loader = DataLoader(dataset, batch_size=32, shuffle=True)
    for _images, _labels in loader:
        support.train_step(15)


if __name__ == "__main__":
    main()
