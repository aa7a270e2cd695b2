from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
from support import binary_files, serve, train_step
from torch.utils.data import DataLoader, Dataset


class Bucket:
    def __init__(self, url):
        self.host = url.removeprefix("http://")

    def get(self, key):
        connection = HTTPConnection(self.host)
        connection.request("GET", f"/{key}")
        with connection.getresponse() as response:
            return response.read()

    def get_many(self, keys):
        with ThreadPoolExecutor(len(keys)) as pool:
            return list(pool.map(self.get, keys))


class Features(Dataset):
    def __init__(self, bucket, keys):
        self.bucket, self.keys = bucket, keys

    def __len__(self):
        return len(self.keys)

    def __getitems__(self, indices):
        blobs = [self.bucket.get(self.keys[index]) for index in indices]
        return [np.frombuffer(blob, np.uint8).astype(np.float32) for blob in blobs]


if __name__ == "__main__":
    files = binary_files(352, 2048)
    with serve(files[0].parent, delay_ms=14) as url:
        dataset = Features(Bucket(url), [file.name for file in files])
        for _batch in DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2):
            train_step(35)
