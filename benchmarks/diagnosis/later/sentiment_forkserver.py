from collections import defaultdict

import torch
from support import sentences, train_step, words
from torch.utils.data import ConcatDataset, DataLoader, Dataset


class Tokenizer:
    def __init__(self, known):
        self.ids = defaultdict(lambda: 0)
        self.ids.update((word, index + 1) for index, word in enumerate(known))

    def encode(self, text):
        return torch.tensor([self.ids[word] for word in text.split()[:20]])


class Posts(Dataset):
    def __init__(self, texts, label, tokenizer):
        self.texts, self.label, self.tokenizer = texts, label, tokenizer

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return self.tokenizer.encode(self.texts[index]), self.label


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("forkserver")
    torch.multiprocessing.set_forkserver_preload(["torch"])
    tokenizer = Tokenizer(words(4000))
    dataset = ConcatDataset([Posts(sentences(320, seed=label), label, tokenizer) for label in (0, 1)])
    for _tokens, _labels in DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2):
        train_step(45)
