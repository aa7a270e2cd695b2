import support
import torch
from torch.utils.data import DataLoader, Dataset


class Captions(Dataset):
    def __init__(self, count):
        self.captions = [f"{index:08} a photograph of something".ljust(400).encode() for index in range(1_500_000)]
        self.groups = torch.randint(0, len(self.captions), (count, 16)).numpy()

    def __len__(self):
        return len(self.groups)

    def __getitem__(self, index):
        text = b"".join(self.captions[member][:16] for member in self.groups[index])
        return torch.frombuffer(bytearray(text), dtype=torch.uint8)


def main():
    for _tokens in DataLoader(Captions(90 * 128), batch_size=128, shuffle=True, num_workers=2):
        support.train_step(55)


if __name__ == "__main__":
    main()
