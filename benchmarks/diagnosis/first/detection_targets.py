import support
import torch
from torch.utils.data import DataLoader, Dataset


class Scenes(Dataset):
    def __len__(self):
        return 1080

    def __getitem__(self, index):
        count = 1 + index % 7
        target = {
            "boxes": torch.rand(count, 4),
            "labels": torch.randint(0, 80, (count,)),
            "area": torch.rand(count),
            "image_id": torch.tensor([index]),
        }
        return torch.randint(0, 256, (3, 32, 32), dtype=torch.uint8), target


def collate(samples):
    return tuple(zip(*samples, strict=True))


def main():
    for _images, _targets in DataLoader(Scenes(), batch_size=24, shuffle=True, num_workers=2, collate_fn=collate):
        support.train_step(15)


if __name__ == "__main__":
    main()
