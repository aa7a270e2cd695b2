from dataclasses import dataclass

import torch
from support import sentences, train_step, words
from torch.utils.data import DataLoader


@dataclass
class PadCollator:
    pad_id: int = 0

    def pad(self, rows):
        padded = torch.full((len(rows), max(map(len, rows))), self.pad_id)
        for i, row in enumerate(rows):
            for j, token in enumerate(row):
                padded[i, j] = token
        return padded

    def __call__(self, pairs):
        return {side: self.pad([pair[side] for pair in pairs]) for side in ("source", "target")}


def load_pairs(count):
    ids = {word: index + 1 for index, word in enumerate(words(5000))}
    encoded = [[ids[word] for word in text.split()] for text in sentences(2 * count, length=240)]
    return [{"source": encoded[2 * i], "target": encoded[2 * i + 1]} for i in range(count)]


if __name__ == "__main__":
    loader = DataLoader(load_pairs(3072), batch_size=64, shuffle=True, num_workers=2, collate_fn=PadCollator())
    for _batch in loader:
        train_step(20)
