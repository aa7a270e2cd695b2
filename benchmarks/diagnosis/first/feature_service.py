from http.client import HTTPConnection

import numpy as np
import support
from torch.utils.data import DataLoader, Dataset


class Embeddings(Dataset):
    def __init__(self, host, keys):
        self.host = host
        self.keys = keys

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        connection = HTTPConnection(self.host)
        connection.request("GET", f"/{self.keys[index]}")
        payload = connection.getresponse().read()
        connection.close()
        return {"user": index, "features": {"embedding": np.frombuffer(payload, np.int8).astype(np.float32)}}


def main():
    paths = support.binary_files(480, 1024)
    with support.serve(paths[0].parent, delay_ms=10) as url:
        dataset = Embeddings(url.removeprefix("http://"), [path.name for path in paths])
        for _batch in DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2):
            support.train_step(32)


if __name__ == "__main__":
    main()
