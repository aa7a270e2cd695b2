import json
import os

import support
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Corpus(IterableDataset):
    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        worker = get_worker_info()
        for shard in self.shards:
            for line in shard.read_text().splitlines()[worker.id :: worker.num_workers]:
                yield torch.tensor(list(json.loads(line)["text"].encode()[:64].ljust(64)))


def main():
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")
    shards = support.text_shards(3, 1280)
    dataset = Corpus(shards[dist.get_rank() :: dist.get_world_size()])
    for _tokens in DataLoader(dataset, batch_size=32, num_workers=2):
        support.train_step(45)
        dist.all_reduce(torch.ones(256))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
