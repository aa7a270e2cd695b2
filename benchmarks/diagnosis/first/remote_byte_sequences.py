from urllib.request import urlopen

import support
import torch
from torch.utils.data import DataLoader, Dataset


class Files(Dataset):
    def __init__(self, urls):
        self.urls = urls

    def __len__(self):
        return len(self.urls)

    def __getitem__(self, index):
        content = urlopen(self.urls[index]).read()
        return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def collate(samples):
    return torch.tensor([[byte.item() + 1 for byte in sample] for sample in samples])


def main():
    paths = support.binary_files(180, 2560)
    with support.serve(paths[0].parent, delay_ms=19) as url:
        dataset = Files([f"{url}/{path.name}" for path in paths])
        for _tokens in DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2, collate_fn=collate):
            support.train_step(15)


if __name__ == "__main__":
    main()
