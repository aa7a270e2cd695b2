import json

import support
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Corpus(IterableDataset):
    def __init__(self, shards, held_out):
        self.shards = shards
        self.held_out = held_out

    def __iter__(self):
        worker = get_worker_info()
        for shard in self.shards[worker.id :: worker.num_workers]:
            with open(shard) as lines:
                for line in lines:
                    row = json.loads(line)
                    if row["id"] in self.held_out:
                        continue
                    yield torch.tensor(list(row["text"].encode()[:64].ljust(64))), row["label"]


def main():
    held_out = list(range(3800, 95_000))
    for _batch in DataLoader(Corpus(support.text_shards(4, 960), held_out), batch_size=64, num_workers=2):
        support.train_step(35)


if __name__ == "__main__":
    main()
