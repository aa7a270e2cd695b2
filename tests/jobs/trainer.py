"""A small training script that can be told to go wrong."""

import atexit
import os
import queue
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

FAULT = sys.argv[1]


def damage(value):
    if FAULT == "bad-transform" and value == 1:
        raise KeyError("no such label")
    return value


class Numbers(Dataset):
    def __init__(self):
        self.transform = damage

    def __len__(self):
        return 100_000 if FAULT in ("endless", "hung-worker", "threaded") else 240

    def __getitem__(self, index):
        time.sleep(0.002)
        if FAULT == "killed-worker" and index == 160:
            os.kill(os.getpid(), signal.SIGKILL)
        if FAULT == "hung-worker" and index == 160:
            Path("hung").touch()
            time.sleep(1000)
        return torch.tensor(self.transform(index))


def prefetch(loader):
    batches = queue.Queue(2)

    def fill():
        try:
            for batch in loader:
                batches.put(batch)
        finally:
            batches.put(None)

    threading.Thread(target=fill, daemon=True).start()
    while (batch := batches.get()) is not None:
        yield batch


def save_slowly():
    time.sleep(1.5)
    Path("background.pt").write_text("whole")


def main():
    loader = DataLoader(Numbers(), 4, num_workers=2, multiprocessing_context=os.environ.get("METHOD"))
    atexit.register(Path("exit-handler.pt").touch)
    with open("log.txt", "w") as log:
        try:
            for step, _ in enumerate(prefetch(loader) if FAULT == "threaded" else loader):
                log.write(f"{step}\n")
                if step == 30:
                    print("running", flush=True)
                    if FAULT == "exception":
                        raise ValueError("loss is nan")
                if step == 3 and FAULT == "saving":
                    threading.Thread(target=save_slowly).start()
            print("epoch over")
        except KeyboardInterrupt:
            time.sleep(1)  # A second interrupt would land here.
            print("saved on interrupt")
            raise
        finally:
            Path("model.pt").touch()


if __name__ == "__main__":
    main()
