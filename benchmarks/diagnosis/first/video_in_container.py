import support
import torch
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __init__(self):
        self.frames = torch.randint(0, 256, (408, 3, 160, 160), dtype=torch.uint8)

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return self.frames[index : index + 8].float() / 255


def main():
    for _clips in DataLoader(Clips(), batch_size=8, shuffle=True, num_workers=2):
        support.train_step(45)


if __name__ == "__main__":
    main()
