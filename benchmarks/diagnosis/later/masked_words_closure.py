import random

import torch
from support import sentences, train_step, words
from torch.utils.data import DataLoader, Dataset


def word_masker(probability, seed):
    rng = random.Random(seed)

    def mask(tokens):
        return [0 if rng.random() < probability else token for token in tokens]

    return mask


class Corpus(Dataset):
    def __init__(self, texts, transforms):
        ids = {word: index + 1 for index, word in enumerate(words(5000))}
        self.rows = [[ids[word] for word in text.split()[:20]] for text in texts]
        self.transforms = transforms

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        tokens = self.rows[index]
        for transform in self.transforms:
            tokens = transform(tokens)
        return torch.tensor([tokens, self.rows[index]])


if __name__ == "__main__":
    dataset = Corpus(sentences(352), [word_masker(0.15, seed=13)])
    loader = DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2)
    for _epoch in range(2):
        for _batch in loader:
            train_step(90)
