"""Uses the Python API in every way, and checks the results itself."""

import concurrent.futures
import contextlib
import itertools
import multiprocessing.queues
import queue
import sys
import threading
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset, dataloader

import loadprof


class Texts(Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, index):
        with loadprof.span("tokenize", stage="decode"):
            time.sleep(0.005)
        return torch.rand(2)


def patchable():
    fetch = dataloader._utils.fetch
    classes = [value for module in (dataloader, fetch) for value in vars(module).values() if isinstance(value, type)]
    owners = [
        *classes,
        dataloader._utils.pin_memory,
        multiprocessing.queues,
        queue.Queue,
        concurrent.futures.Future,
        time,
    ]
    own = {(owner, name): value for owner in owners for name, value in vars(owner).items() if name != "__slotnames__"}
    return own, Texts.__getitem__.__code__, torch.nn.Module.__call__.__code__


def check(report, samples):
    (loader,) = report.loaders
    assert (loader.bottleneck, loader.samples, report.notes[1:]) == ("decode", samples, []), report.to_dict()
    assert (loader.operations[0].name, loader.operations[0].calls_per_sample) == ("tokenize", 1)
    assert report.to_dict()["loaders"][0]["bottleneck"] == "decode"
    assert report.verdict in str(report)


def sizes():
    return {path: path.stat().st_size for path in Path().rglob("*.jsonl")}


if __name__ == "__main__":
    workers = {"num_workers": 2, "multiprocessing_context": sys.argv[1], "persistent_workers": True}
    loader = DataLoader(Texts(), 4, shuffle=True, **({} if sys.argv[1] == "none" else workers))
    loadprof.profile, loadprof.record  # noqa: B018
    before, settings, state = patchable(), dict(vars(loader)), torch.get_rng_state()
    check(loadprof.profile(loader, batches=50, step_ms=1), 200)
    assert vars(loader) == settings
    assert torch.equal(torch.get_rng_state(), state)
    assert not multiprocessing.active_children()

    # The first block starts the workers, and the second finds them running.
    with loadprof.record("kept") as first:
        assert len(list(loader)) == 24
    with loadprof.record(quiet=True) as second, contextlib.suppress(KeyError):
        batches = iter(loader)
        thread = threading.Thread(target=lambda: list(itertools.islice(batches, 20)))
        thread.start()
        thread.join()
        raise KeyError
    check(first.report, 96)
    check(second.report, 80)

    assert patchable() == before
    assert not [name for name in vars(batches) if "loadprof" in name]
    saved = sizes()
    assert (len(list(itertools.islice(batches, 2))), len(list(loader)), len(list(loader))) == (2, 24, 24)
    assert sizes() == saved
    print("checked")
