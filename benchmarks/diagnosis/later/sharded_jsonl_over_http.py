import json
from urllib.request import urlopen

import torch
from support import serve, text_shards, train_step
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Shards(IterableDataset):
    def __init__(self, urls):
        self.urls = urls

    def __iter__(self):
        worker = get_worker_info()
        for url in self.urls[worker.id :: worker.num_workers]:
            with urlopen(url) as response:
                rows = [json.loads(line) for line in response]
            yield pad_sequence([torch.tensor(list(row["text"].encode())) for row in rows], batch_first=True)


if __name__ == "__main__":
    shards = text_shards(50, 16)
    with serve(shards[0].parent, delay_ms=45) as url:
        dataset = Shards([f"{url}/{shard.name}" for shard in shards])
        for _tokens in DataLoader(dataset, batch_size=None, num_workers=2):
            train_step(80)
