from urllib.request import urlopen

import numpy as np
import support
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Tokens(IterableDataset):
    def __init__(self, urls):
        self.urls = urls

    def __iter__(self):
        worker = get_worker_info()
        for url in self.urls[worker.id :: worker.num_workers]:
            with urlopen(url) as stream:
                while block := stream.read(4096):
                    yield np.frombuffer(block, np.uint16).astype(np.int32)


def main():
    shards = support.binary_files(4, 2**21)
    with support.serve(shards[0].parent, mb_per_s=1.6) as url:
        dataset = Tokens([f"{url}/{shard.name}" for shard in shards])
        for _tokens in DataLoader(dataset, batch_size=32, num_workers=2):
            support.train_step(15)


if __name__ == "__main__":
    main()
