import json

import numpy as np
import support
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Corpus(IterableDataset):
    def __init__(self, shards):
        self.shards = shards
        self.vocabulary = {word: number for number, word in enumerate(support.words(5000), 1)}
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        worker = get_worker_info()
        self.rng = np.random.default_rng(worker.seed)
        for shard in self.shards[worker.id :: worker.num_workers]:
            lines = shard.read_text().splitlines()
            self.rng.shuffle(lines)
            for line in lines:
                yield torch.tensor([self.vocabulary[word] for word in json.loads(line)["text"].split()])


def collate(samples):
    ids = pad_sequence(samples, batch_first=True)
    return {"input_ids": ids, "attention_mask": ids != 0}


def main():
    for _batch in DataLoader(Corpus(support.text_shards(4, 960)), batch_size=96, num_workers=2, collate_fn=collate):
        support.train_step(70)


if __name__ == "__main__":
    main()
