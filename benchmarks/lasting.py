"""The size of a recording, and each process's memory, while a job with 8 workers goes on for a long time.

The probe writes less as a run gets older, so the day's figure is an upper bound: it is at the last third's rate.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

DAY_S = 86_400
KINDS = {"one endless epoch": "endless", "epochs of 10 s, with validation": "short"}


def job(kind):
    import torch
    from torchvision import transforms

    class Samples(torch.utils.data.Dataset):
        steps = transforms.Compose(
            [transforms.RandomCrop(6), transforms.RandomHorizontalFlip(), transforms.Normalize(0, 1)]
        )

        def __init__(self, length):
            self.length = length

        def __len__(self):
            return self.length

        def __getitem__(self, index):
            time.sleep(3 if random.random() < 0.001 else 0.15)
            return self.steps(torch.zeros(1, 8, 8))

    training = torch.utils.data.DataLoader(Samples(10**9 if kind == "endless" else 320), 4, num_workers=8)
    validation = torch.utils.data.DataLoader(Samples(32), 4, num_workers=8)
    while True:
        for _ in training:
            time.sleep(0.08)
        with torch.no_grad():
            list(validation)


def look(launcher, folder):
    """Bytes on disk, in whole blocks, and the private memory of the launcher, the job and its largest worker."""
    (main,) = (child for child in launcher.children() if "python" in child.name())
    workers = [0]
    for worker in main.children():
        with contextlib.suppress(psutil.Error):
            workers.append(worker.memory_full_info().uss)
    size = sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
    return size, launcher.memory_info().rss, main.memory_info().rss, max(workers)


def main():
    from harness import LOADPROF, PYTHON

    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--minutes", type=float, default=60)
    arguments.add_argument("--keep", type=Path, help="save the runs here")
    options = arguments.parse_args()
    third_s = options.minutes * 20
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(options.keep or scratch, kind) for name, kind in KINDS.items()}
        launchers = {
            name: psutil.Popen(
                [LOADPROF, "run", "-o", folders[name], "--", PYTHON, __file__, "job", kind],
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            for name, kind in KINDS.items()
        }
        looks = []
        for _ in range(3):
            time.sleep(third_s)
            looks.append({name: look(launchers[name], folders[name]) for name in KINDS})
        for name, launcher in launchers.items():
            launcher.terminate()
            launcher.wait()
            sizes, *memory = zip(*(look[name] for look in looks), strict=True)
            day = sizes[2] + (sizes[2] - sizes[1]) / third_s * (DAY_S - 3 * third_s)
            print(
                f"{name}: MB after each third {[round(size / 1e6, 1) for size in sizes]}, a day at most {day / 1e6:.0f}"
            )
            for process, sizes in zip(("launcher", "job", "worker"), memory, strict=True):
                print(f"  {process} MB {[round(size / 1e6, 1) for size in sizes]}")


if __name__ == "__main__":
    job(sys.argv[2]) if sys.argv[1:2] == ["job"] else main()
