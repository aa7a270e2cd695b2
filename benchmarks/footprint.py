"""How long the commands take to answer, and the memory that the probe adds to a worker."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil
from harness import COMMANDS, LOADPROF, Job, images, parser

ROUNDS = 3


def seconds(*command, cwd):
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True, cwd=cwd, env={**os.environ, "XDG_CACHE_HOME": cwd})
    return time.monotonic() - started


def answer_times():
    with tempfile.TemporaryDirectory() as scratch:
        return {
            "loadprof --help": seconds(LOADPROF, "--help", cwd=scratch),
            "loadprof run, making the sample": seconds(LOADPROF, "run", cwd=scratch),
            "loadprof run": seconds(LOADPROF, "run", cwd=scratch),
            "loadprof report": seconds(LOADPROF, "report", cwd=scratch),
            "loadprof lines --target transforms": seconds(LOADPROF, "lines", "--target", "transforms", cwd=scratch),
            "loadprof calls": seconds(LOADPROF, "calls", cwd=scratch),
            "loadprof trace": seconds(LOADPROF, "trace", cwd=scratch),
            "loadprof sweep, 5 points": seconds(LOADPROF, "sweep", "-j", "0,1,2,4,8", cwd=scratch),
            "import torchvision, for scale": seconds(sys.executable, "-c", "import torchvision", cwd=scratch),
        }


def worker_memory(tool, workload, folder):
    """The floor over some seconds, since a batch under construction is far larger than what we look for."""
    with Job(COMMANDS[tool], workload, folder) as job:
        job.wait_until_running()
        time.sleep(3)
        family = psutil.Process(job.process.pid).children(recursive=True)
        workers = sorted(family, key=lambda process: (process.create_time(), process.pid))[-2:]
        looks = [[private_bytes(worker) for worker in workers] for _ in range(20)]
    return statistics.mean(map(min, zip(*looks, strict=True)))


def private_bytes(process):
    """Written pages that no other process shares, but for batches in /dev/shm."""
    return sum(area.private_dirty for area in process.memory_maps() if not area.path.startswith("/dev/shm"))


def main():
    folder = images(parser(__doc__).parse_args())
    rounds = [answer_times() for _ in range(ROUNDS)]
    for name in rounds[0]:
        times = [one[name] for one in rounds]
        print(f"{name:36} {statistics.median(times):6.2f} s (slowest {max(times):.2f})", flush=True)
    for workload in ("32x32", "tensors-j2", "imagenet"):
        pairs = [[worker_memory(tool, workload, folder) for tool in ("plain", "loadprof")] for _ in range(ROUNDS)]
        added = [(probed - plain) / 1e6 for plain, probed in pairs]
        print(f"{workload:11} {statistics.median(added):+.1f} MB per worker ({min(added):+.1f} to {max(added):+.1f})")


if __name__ == "__main__":
    main()
