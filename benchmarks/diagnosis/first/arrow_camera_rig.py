import io

import numpy as np
import pyarrow as pa
import support
from PIL import Image
from torch.utils.data import DataLoader, Dataset


class Drives(Dataset):
    def __init__(self, table):
        self.table = table

    def __len__(self):
        return self.table.num_rows

    def __getitem__(self, index):
        row = self.table.slice(index, 1).to_pylist()[0]
        views = {name: Image.open(io.BytesIO(data)).convert("RGB") for name, data in row.items()}
        return {"image": np.array(views["camera0"]), "frame": index}


def main():
    frames = [path.read_bytes() for path in support.photos(2048, 256, 256)]
    table = pa.table({f"camera{camera}": frames[camera * 128 :][:960] for camera in range(8)})
    for _batch in DataLoader(Drives(table), batch_size=16, shuffle=True, num_workers=2):
        support.train_step(15)


if __name__ == "__main__":
    main()
