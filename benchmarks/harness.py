"""What the benchmarks share: their options, running jobs, and intervals."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from loadprof.workloads.image_index import split_folder
from loadprof.workloads.sample import sample_folder

HERE = Path(__file__).parent
TOOLS = Path(sys.executable).parent
LOADPROF = str(TOOLS / "loadprof")
PYTHON = sys.executable
COMMANDS = {
    "plain": [PYTHON],
    "loadprof": [LOADPROF, "run", "--", PYTHON],
    "py-spy": [str(TOOLS / "py-spy"), "record", "--subprocesses", "--rate", "100", "-o", "flame.svg", "--", PYTHON],
    "VizTracer": [str(TOOLS / "viztracer")],
}


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--data", type=lambda path: os.path.abspath(split_folder(path, "train")), help="real photographs"
    )
    return result


def images(options):
    return options.data or str(sample_folder())


def mean_and_margin(values):
    """The mean, and half its 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(values, (4000, len(values))).mean(axis=1)
    return float(np.mean(values)), float(np.diff(np.percentile(means, [2.5, 97.5]))[0] / 2)


def loadprof_report(*arguments, **options):
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [LOADPROF, "run", "-o", "run", *arguments], cwd=scratch, check=True, capture_output=True, **options
        )
        return json.loads(Path(scratch, "run/report.json").read_text())


class Job:
    """A workload under some tool, in a process group of its own."""

    def __init__(self, tool, workload, folder, cpus=None):
        self._scratch = tempfile.TemporaryDirectory()
        self._log = Path(self._scratch.name, "log")
        self.process = subprocess.Popen(
            [*tool, str(HERE / "workloads.py"), workload, folder, str(self._log)],
            cwd=self._scratch.name,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=cpus and (lambda: os.sched_setaffinity(0, cpus)),
        )

    def wait_until_running(self, samples=0):
        while not (self._log.exists() and (log := self._log.read_text().split()) and int(log[-1]) > samples):
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.process.args} ended with status {self.process.returncode}")
            time.sleep(0.05)

    def thread_ids(self):
        root = psutil.Process(self.process.pid)
        return [thread.id for process in (root, *root.children(recursive=True)) for thread in process.threads()]

    def rate(self, since, until):
        """Samples per second between two readings of the monotonic clock."""
        if self.process.args[0] == LOADPROF and not any(
            '"Detail"' in path.read_text() for path in Path(self._scratch.name).glob("profiles/*/recording/*")
        ):
            raise RuntimeError("loadprof recorded nothing, so its overhead would mean nothing")
        while (log := np.loadtxt(self._log, ndmin=2))[-1, 0] < until:
            time.sleep(0.05)
        first, last = np.interp([since, until], *log.T)
        return (last - first) / (until - since)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        # Not a clean exit: the peers would spend long on writing their output.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self._scratch.cleanup()
