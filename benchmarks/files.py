"""`stage` beside `cp -r`, and indexing beside torchvision's ImageFolder, on trees of many small files."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import LOADPROF, PYTHON

# From a small process of its own, since a child's peak starts at its parent's size.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def make_tree(root, files, folders, size):
    data = os.urandom(size)
    for number in range(files):
        folder = f"{root}/n{number * folders // files:08}"
        if number == 0 or number * folders // files != (number - 1) * folders // files:
            os.makedirs(folder)
        with open(f"{folder}/{number}.JPEG", "wb", buffering=0) as file:
            file.write(data)


def timed(action):
    os.sync()
    started = time.monotonic()
    action()
    return time.monotonic() - started


def show(what, peer, pairs):
    ratios = [ours / theirs for theirs, ours in pairs]
    theirs, ours = map(statistics.median, zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{what}: {ours:.2f} s, {statistics.median(ratios):.2f}x ({spread}) the {theirs:.2f} s of {peer}", flush=True)


def interleaved(rounds, theirs, ours):
    orders = [1 if number % 2 else -1 for number in range(rounds)]
    return [[timed(action) for action in (theirs, ours)[::order]][::order] for order in orders]


def copying(scratch, files, folders, rounds):
    """Nothing is deleted between copies, which would slow the file system's next allocations."""
    source = f"{scratch}/{folders}"
    make_tree(source, files, folders, 4000)

    def copy_with(*command):
        return lambda: subprocess.run([*command, source, f"{source}-{time.time_ns()}"], check=True, capture_output=True)

    show(
        f"stage, {files:,} files in {folders}",
        "cp -r",
        interleaved(rounds, copy_with("cp", "-r"), copy_with(LOADPROF, "stage")),
    )
    if folders > 1:
        show_peak(source, files)


def show_peak(source, files):
    output = subprocess.check_output([PYTHON, "-S", "-c", PEAK, LOADPROF, "stage", source, f"{source}-peak"], text=True)
    print(f"  largest process of stage, {files:,} files: {int(output.split()[-1]) / 1000:.0f} MB", flush=True)


def indexing(scratch, files, rounds):
    from torchvision.datasets import ImageFolder

    from loadprof.workloads.image_index import index_folder

    root = f"{scratch}/imagenet"
    make_tree(root, files, 1000, 0)
    show(
        f"indexing {files:,} files",
        "ImageFolder",
        interleaved(rounds, lambda: ImageFolder(root), lambda: index_folder(root)),
    )
    show_peak(root, files)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--scratch", type=Path, help="a folder on the disk to measure")
    arguments.add_argument("--rounds", type=int, default=4)
    arguments.add_argument("--copied", type=int, default=100_000)
    arguments.add_argument("--indexed", type=int, default=1_281_167)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        for folders in (100, 1):
            copying(scratch, options.copied, folders, options.rounds)
        if options.indexed:
            indexing(scratch, options.indexed, options.rounds)


if __name__ == "__main__":
    main()
