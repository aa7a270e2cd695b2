import json

import support
import torch
from torch.utils.data import DataLoader, IterableDataset


class Corpus(IterableDataset):
    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        for shard in self.shards:
            with open(shard) as lines:
                for line in lines:
                    row = json.loads(line)
                    yield {"bytes": torch.tensor(list(row["text"].encode()[:64].ljust(64))), "label": row["label"]}


def main():
    for _batch in DataLoader(Corpus(support.text_shards(4, 960)), batch_size=192, num_workers=2):
        support.train_step(70)


if __name__ == "__main__":
    main()
