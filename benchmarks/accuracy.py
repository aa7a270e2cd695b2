"""loadprof's stage and operation times against a stopwatch around each step, in runs without loadprof."""

import collections
import functools
import io
import itertools
import json
import os
import subprocess
import sys
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
from harness import HERE, images, loadprof_report, parser

ROUNDS = 8
SECONDS = 4
LEAST_SHARE = 0.05


def helper_seconds():
    """On a CPU or waiting for one."""
    tasks = [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]
    return sum(sum(map(int, (task / "schedstat").read_text().split()[:2])) for task in tasks) / 1e9


def time_by_stopwatch(workload, folder):
    """Milliseconds per sample, in two workers as in the measured run."""
    import workloads
    from PIL import Image
    from torch.utils.data import DataLoader, default_collate

    loader = workloads.endless(workload, folder)
    source = loader.dataset
    spent, seen = collections.Counter(), collections.Counter()

    def timed(names, function, *arguments):
        started = time.perf_counter()
        result = function(*arguments)
        elapsed = time.perf_counter() - started
        for name in names:
            spent[name] += elapsed
        return result

    def read(path):
        with open(path, "rb") as file:
            return io.BytesIO(file.read())

    class Stopwatched:
        def __getitems__(self, indices):
            if "collated" in seen:  # Putting the last batch on the queue, and taking this task off another.
                spent["ipc"] += time.thread_time() - seen["collated"]
            return [self[index] for index in indices]

        def __getitem__(self, index):
            if workload == "imagenet":
                image = timed(["decode", "PIL.Image.open"], Image.open, timed(["read"], read, source.samples[index][0]))
                timed(["decode", "PIL.Image.load"], image.load)
                image = timed(["decode", "PIL.Image.convert"], image.convert, "RGB")
            else:
                image = timed(["dataset"], lambda: Image.fromarray(source.pixels[index]))
            loaded = [image]
            for step in source.transform.transforms:
                image = timed(["augment", type(step).__name__], step, image)
            timed(["dataset"], loaded.clear)  # `__getitem__` frees it as it returns.
            return image, 0

    def collate(samples):
        batch = timed(["ipc", "copy to shared memory"], default_collate, samples)
        # The rest of IPC is in the worker's other threads, which do nothing else.
        helpers = helper_seconds()
        times = {**spent, "ipc": spent["ipc"] + helpers - seen["helpers"]}
        seen["helpers"] = helpers
        spent.clear()
        samples.clear()  # Freeing them is no part of IPC.
        seen["collated"] = time.thread_time()
        return batch, times

    def unpickle(payload, loads=ForkingPickler.loads):
        return timed(["ipc"], loads, payload)

    total = collections.Counter()
    batches = iter(DataLoader(Stopwatched(), batch_sampler=loader.batch_sampler, num_workers=2, collate_fn=collate))
    collections.deque(itertools.islice(batches, 4), maxlen=0)
    ForkingPickler.loads = unpickle
    pipe = batches._worker_result_queue
    pipe._recv_bytes = functools.partial(timed, ["ipc"], pipe._recv_bytes)
    count, end = 0, time.monotonic() + SECONDS
    while time.monotonic() < end:
        total.update(next(batches)[1])
        count += workloads.BATCH
    total.update(spent)
    return {name: seconds * 1000 / count for name, seconds in total.items()}


def reported(workload, folder, *options):
    source = f"{HERE / 'workloads.py'}:endless"
    arguments = ["--arg", f"name={workload}", "--arg", f"folder={folder}"]
    return loadprof_report(source, *arguments, *options)["loaders"][0]


def compare(workload, folder):
    ours, theirs, shares, verdicts = [], [], collections.defaultdict(list), collections.Counter()
    for _ in range(ROUNDS):
        loader = reported(workload, folder)
        entries = {**loader["stages"], **{operation["name"]: operation for operation in loader["operations"]}}
        ours.append({name: entry["ms_per_sample"] for name, entry in entries.items()})
        for name, entry in entries.items():
            shares[name].append(entry["share"] or 0)
        verdicts[loader["bottleneck"]] += 1
        command = [sys.executable, __file__, "--stopwatch", workload, "--folder", folder]
        theirs.append(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))
    print(f"{workload}: verdicts {dict(verdicts)}")
    for name in (name for name, values in shares.items() if np.mean(values) > LEAST_SHARE):
        mine = np.mean([times[name] for times in ours if name in times])
        if name in theirs[0]:
            other = np.mean([times[name] for times in theirs])
            print(f"  {name:24} {mine:.4f} ms, by stopwatch {other:.4f} ms: {mine / other - 1:+.1%}", flush=True)
        else:
            print(f"  {name:24} {mine:.4f} ms, not timed by stopwatch")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--stopwatch", help="only print the stopwatch's times for this workload")
    arguments.add_argument("--folder")
    arguments.add_argument("--workloads", default="imagenet,32x32")
    options = arguments.parse_args()
    if options.stopwatch:
        print(json.dumps(time_by_stopwatch(options.stopwatch, options.folder)))
        return
    folder = images(options)
    for workload in options.workloads.split(","):
        compare(workload, folder)
    if "imagenet" not in options.workloads:
        return
    verdicts = collections.Counter(reported("imagenet", folder, "--step-ms", "250")["bottleneck"] for _ in range(3))
    print(f"imagenet with a 250 ms step: verdicts {dict(verdicts)}")


if __name__ == "__main__":
    main()
