"""A job with a stall, whose names would be markup or code if they were not kept as text."""

import pathlib
import time

import torch
from torch.utils.data import DataLoader, Dataset

MARKUP = "<img src=x onerror=window.attacked=1>"
FOLDER = pathlib.Path(f"{MARKUP} é | [a](b) @all <") / "script><!-- %{x}"


def transform(row):
    time.sleep(0.003)  # </script><script>window.attacked = 1</script>
    return row


transform.__name__ = f"</script>{MARKUP}"


class Files(Dataset):
    def __init__(self):
        self.paths, self.transform = [str(FOLDER / "file.bin")] * 480, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        if index == 300:
            time.sleep(1)
        return self.transform(torch.zeros(4))


if __name__ == "__main__":
    FOLDER.mkdir(parents=True)
    (FOLDER / "file.bin").touch()
    for _ in DataLoader(Files(), 8, num_workers=2):
        time.sleep(0.004)
