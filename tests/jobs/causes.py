"""One loader for each cause, named by its dataset. Each cause dwarfs all else, so noise cannot flip it."""

import functools
import io
import itertools
import os
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import torch
from endless import set_rights
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler

WORKERS = int(sys.argv[1])


def burn(ms):
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        pass


def encode(side):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (side, side, 3), dtype=np.uint8)).save(buffer, "JPEG")
    return buffer.getvalue()


PHOTO, HUGE_PHOTO = encode(900), encode(3000)


def decode(data):
    return Image.open(io.BytesIO(data)).getpixel((0, 0))[0]


class Cheap(Dataset):
    length = 96

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.full((4,), index)


class SlowRead(Cheap):
    def __getitem__(self, index):
        time.sleep(0.01)
        burn(0.5)
        return index


class HiddenRead(Cheap):
    def __getitem__(self, index):
        select.select([], [], [], 0.01)
        return index


class SlowDecode(Cheap):
    def __getitem__(self, index):
        return decode(PHOTO)


class PooledDecode(Cheap):
    def __getitems__(self, indices):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(decode, [PHOTO] * len(indices)))


class RareHugeDecode(IterableDataset):
    def __iter__(self):
        for index in range(2400):
            if index % 400 == 399:
                for _ in range(4):
                    decode(HUGE_PHOTO)
            yield index


class Blur:
    def __call__(self, image):
        burn(5)
        return image


class SlowAugment(Cheap):
    def __init__(self):
        self.step = Blur()

    def __getitem__(self, index):
        return self.step(super().__getitem__(index))


class SleepyAugment(Cheap):
    def __init__(self):
        self.transform = lambda value: time.sleep(0.01) or value

    def __getitem__(self, index):
        return self.transform(index)


class SlowDataset(Cheap):
    def __getitem__(self, index):
        burn(5)
        return super().__getitem__(index)


class SlowCollate(Cheap):
    pass


def slow_collate(samples):
    burn(20)
    return torch.stack(samples)


class SlowSampler(Cheap):
    def __getitem__(self, index):
        # With workers this is the larger sum, but it is shared among them.
        time.sleep(0.012 if WORKERS else 0)
        return index


class Dawdling(Sampler):
    def __iter__(self):
        for index in range(Cheap.length):
            time.sleep(0.01)
            yield index


class ManyTensors(Cheap):
    def __getitem__(self, index):
        return [torch.zeros(2) for _ in range(15)]


class BigArrays(Cheap):
    block = np.zeros(8_000_000, np.uint8)

    def __getitem__(self, index):
        return self.block


class Restarts(Cheap):
    length = 24


def slow_init(worker):
    time.sleep(0.4)


class ConsumerBound(Cheap):
    def __getitem__(self, index):
        burn(0.3)
        return index


class SlowPin(Cheap):
    pass


class RareSlowCollate(Cheap):
    length = 12_000


def collate_slowly_now_and_then(samples):
    if samples[0][0] % 2000 == 1996:
        burn(400)
    return len(samples)


class Buffered(IterableDataset):
    def __iter__(self):
        yield from [decode(PHOTO) for _ in range(96)]


class Subprocess(Cheap):
    length = 24

    def __getitem__(self, index):
        return len(subprocess.check_output([sys.executable, "-S", "-c", "print(sum(range(2_000_000)))"]))


class PrefetchedAhead(SlowRead):
    pass


class PrefetchedBehind(SlowRead):
    pass


def in_background(loader):
    batches = iter(loader)
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = pool.submit(next, batches, None)
            yield batch


class Inner(SlowDecode):
    pass


class Outer(IterableDataset):
    def __iter__(self):
        yield from DataLoader(Inner(), 4, num_workers=WORKERS)


def consume(dataset, epochs=1, step_s=0, through=iter, **options):
    loader = DataLoader(dataset, **{"batch_size": 4, "num_workers": WORKERS, **options})
    for _ in range(epochs):
        for _ in through(loader):
            if step_s:
                time.sleep(step_s)


def pin_slowly(tensor):
    time.sleep(0.03)
    return tensor


PLAIN = (SlowRead, HiddenRead, SlowDecode, PooledDecode, SlowAugment, SleepyAugment, SlowDataset)
CASES = {
    **{kind: {} for kind in PLAIN},
    RareHugeDecode: {"batch_size": 16},
    SlowCollate: {"collate_fn": slow_collate},
    SlowSampler: {"sampler": Dawdling()},
    ConsumerBound: {"step_s": 0.08},
    RareSlowCollate: {"collate_fn": collate_slowly_now_and_then},
    Buffered: {"step_s": 0.001},
    Subprocess: {"batch_size": 2},
    PrefetchedAhead: {"step_s": 0.07, "through": in_background},
    PrefetchedBehind: {"step_s": 0.005, "through": in_background},
    Outer: {"batch_size": None, "num_workers": 0},
}
if WORKERS:
    CASES[ManyTensors] = CASES[BigArrays] = {"collate_fn": list}
    CASES[Restarts] = {"epochs": 3, "step_s": 0.02, "worker_init_fn": slow_init}


def serve():
    """For `attach`: iterate the case that is named on standard input, until the next is."""

    def until_told(loader, through):
        for batch in through(loader):
            yield batch
            if next(delivered) == 2 * WORKERS:
                print("ready", flush=True)
            if select.select([sys.stdin], [], [], 0)[0]:
                return

    set_rights()
    os.register_at_fork(after_in_child=set_rights)
    Cheap.length = 1_000_000
    for name in sys.stdin:
        options = CASES[globals()[name.strip()]]
        through = functools.partial(until_told, through=options.get("through", iter))
        delivered = itertools.count()
        while not select.select([sys.stdin], [], [], 0)[0]:
            consume(globals()[name.strip()](), **{**options, "epochs": 1, "through": through})
    sys.exit()


if "serve" in sys.argv:
    serve()
for kind, options in CASES.items():
    consume(kind(), **options)
if hasattr(torch, "accelerator"):
    pretence = {"is_available": lambda: True, "current_device_index": lambda: 0, "set_device_index": lambda _: None}
    with mock.patch.multiple(torch.accelerator, **pretence), mock.patch.object(torch.Tensor, "pin_memory", pin_slowly):
        consume(SlowPin(), pin_memory=True)
