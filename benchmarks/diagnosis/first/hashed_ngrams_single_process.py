import zlib

import support
import torch
from torch.utils.data import DataLoader, Dataset


class Reviews(Dataset):
    def __init__(self, texts):
        self.texts = texts

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        words = self.texts[index].lower().split()
        bigrams = [f"{a} {b}" for a, b in zip(words, [*words[1:], "</s>"], strict=True)]
        marked = [f"<{word.strip('.,!?')}>" for word in words]
        buckets = [zlib.crc32(gram.encode()) % 2048 for gram in marked + bigrams]
        return torch.bincount(torch.tensor(buckets), minlength=2048).float(), index % 2


def main():
    loader = DataLoader(Reviews(support.sentences(2400, length=500)), batch_size=48, shuffle=True, num_workers=0)
    for _counts, _labels in loader:
        support.train_step(38)


if __name__ == "__main__":
    main()
