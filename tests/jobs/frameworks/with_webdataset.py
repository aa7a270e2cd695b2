import glob
import sys

import numpy as np
import torch
import webdataset
from common import train


def describe(sample):
    picture, label = sample
    sorted(str(number) for number in range(40_000))  # planted
    return np.asarray(picture.resize((8, 8))), label


if __name__ == "__main__":
    torch.manual_seed(0)
    paths = sorted(glob.glob("photos/*/*"))
    for shard in range(4):
        with webdataset.TarWriter(f"shard{shard}.tar") as writer:
            for number in range(shard, len(paths), 4):
                with open(paths[number], "rb") as file:
                    writer.write({"__key__": str(number), "jpg": file.read(), "cls": number})
    rows = webdataset.WebDataset("shard{0..3}.tar", shardshuffle=False).decode("pil").to_tuple("jpg", "cls")
    rows, batch_size = (rows.map(describe).batched(8), None) if "batched" in sys.argv else (rows.map(describe), 8)
    loader = webdataset.WebLoader(rows, batch_size=batch_size, num_workers=2)  # training
    train(loader, lambda batch: batch[0], 3 * 8 * 8)
