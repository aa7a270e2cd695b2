"""Loaders with one planted cause each, named by a comment on the guilty line. The argument picks a group."""

import gc
import http.server
import os
import sys
import threading
import time
import urllib.request
from dataclasses import dataclass

import h5py
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Sampler, TensorDataset
from torchvision import transforms

import loadprof

HUGE = (100, 333, 520, 601)


def work(ms):
    """In one native call, as a library would."""
    sum(range(int(ms * 60_000)))


class Base(Dataset):
    def __len__(self):
        return 640

    def __getitem__(self, index):
        return torch.zeros(4), index


def tokenise(text):
    words = text.split()
    vocabulary = {str(number): number for number in range(30_000)}  # rebuilt per call
    return [vocabulary.get(word, 0) for word in words]


class Text(Base):
    def __getitem__(self, index):
        text = f"{index} 2 3"
        with loadprof.span("tokenise"):
            tokens = tokenise(text)
        return torch.tensor(tokens)


class Lists(Base):
    def __getitem__(self, index):
        return torch.zeros(20_000)


def through_lists(samples):
    rows = len(samples)
    return torch.tensor([sample.tolist() for sample in samples])[:rows, :4].clone()  # through lists


class Picky(Sampler):
    def __iter__(self):
        for index in range(640):
            sorted(range(40_000), key=abs)  # picks slowly
            yield index


class Blurred(Base):
    def __init__(self):
        self.evaluation = transforms.Compose([transforms.GaussianBlur(3), transforms.Resize(8)])

    def __getitem__(self, index):
        return AUGMENT(torch.zeros(3, 128, 128))


AUGMENT = transforms.Compose(
    [
        transforms.GaussianBlur(21),  # before the crop
        transforms.RandomCrop(8),
    ]
)


class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.01)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(bytes(100))

    def log_message(self, *arguments):
        pass


class Remote(Base):
    def __init__(self):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Slow)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url, self.opener = f"http://127.0.0.1:{server.server_port}/?token=hush", urllib.request.ProxyHandler({})
        urllib.request.install_opener(urllib.request.build_opener(self.opener))

    def __len__(self):
        return 240

    def __getitem__(self, index):
        return len(urllib.request.urlopen(self.url).read())  # over the network


class Photos(Base):
    def __init__(self):
        for number in range(16):
            Image.fromarray(np.random.randint(0, 255, (600, 800, 3), dtype=np.uint8)).save(f"{number}.jpg")

    def __len__(self):
        return 320

    def __getitem__(self, index):
        picture = Image.open(f"{index % 16}.jpg").convert("RGB")  # far too large
        return np.array(picture.crop((0, 0, 32, 32)))


class Chunks(Base):
    def __init__(self):
        with h5py.File("rows.h5", "w") as file:
            file.create_dataset("x", data=np.random.randint(0, 9, (640, 500)), chunks=(320, 500), compression="gzip")

    def __getitem__(self, index):
        with h5py.File("rows.h5") as file:
            return file["x"][index]  # whole chunks


class Boxes(Base):
    def __getitem__(self, index):
        return {name: torch.zeros(3) for name in "abcdefgh"}


@dataclass
class Clip:
    frames: torch.Tensor


class Views(Base):
    def __getitem__(self, index):
        return index


def first_rows(samples):
    return Clip(torch.empty(5_000_000)[:16])  # a view


class Uneven(Base):
    def __getitem__(self, index):
        work(0.2)
        if index in HUGE:
            sum(range(20_000_000))  # only for the huge ones
        return index


class Garbage(Base):
    def __init__(self):
        self.records = [[number] for number in range(1_500_000)]  # the collector walks these

    def __getitem__(self, index):
        if index % 72 == 70:
            gc.collect()
        return index


class Busy(Base):
    def __len__(self):
        return 320

    def __getitem__(self, index):
        work(3)
        return index


def pin(worker):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def prepare(worker):
    time.sleep(0.3)


def run(dataset, step_ms=0, epochs=1, **settings):
    loader = DataLoader(dataset, **{"batch_size": 8, "num_workers": 2, **settings})  # built here
    for _ in range(epochs):
        for _ in loader:
            time.sleep(step_ms / 1000)


class Distant(Base):
    def __getitem__(self, index):
        time.sleep(0.04)
        return index


def accumulate(prefetch):
    loader = DataLoader(Distant(), sampler=range(112), num_workers=2, prefetch_factor=prefetch)  # too few ahead
    for number, _ in enumerate(loader, 1):
        time.sleep(0.45 * (number % 16 == 0))


class Short(Base):
    def __len__(self):
        return 64


GROUPS = {
    "code": lambda: (
        run(Text()),
        run(Lists(), collate_fn=through_lists),
        run(Base(), sampler=Picky()),
        run(Blurred()),
    ),
    "rows": lambda: run(TensorDataset(torch.zeros(200_000, 8)), batch_size=1000, num_workers=0),
    "healthy": lambda: run(Text(), step_ms=150, sampler=range(96)),
    "input": lambda: (run(Remote()), run(Photos()), run(Chunks())),
    "transfer": lambda: (run(Boxes(), collate_fn=list), run(Views(), collate_fn=first_rows)),
    "stalls": lambda: (run(Uneven(), step_ms=2), run(Garbage(), step_ms=2)),
    "none": lambda: run(Busy(), step_ms=15, num_workers=0),
    "pinned": lambda: run(Busy(), worker_init_fn=pin),
    "restarts": lambda: run(Short(), step_ms=5, epochs=4, worker_init_fn=prepare),
    "accumulates": lambda: accumulate(2),
    "accumulates with room": lambda: accumulate(8),
    "spawned": lambda: run(Short(), step_ms=5, epochs=2, num_workers=1, multiprocessing_context="spawn"),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    GROUPS[sys.argv[1]]()
