"""Throughput lost to recording, beside py-spy and VizTracer.

Two separate runs on a shared machine differ by more than loadprof costs. So the plain job and the profiled one
also run side by side, each with its tool on half of the CPUs, and swap halves five times a second. Both then meet
the same noise. Whole runs, one after another on all CPUs, are the coarser check on that method.
"""

import contextlib
import itertools
import os
import random
import time

import numpy as np
from harness import COMMANDS, Job, images, mean_and_margin, parser
from workloads import BATCH

SWAP_S = 0.2
WARM_UP_S = 1.5
WINDOWS = ("at first", "afterwards")  # Of equal length. The probe does the most in a job's first seconds.


def rates_side_by_side(tools, workload, folder, seconds, after):
    """For each job, its rate in each of the windows."""
    cpus = sorted(os.sched_getaffinity(0))
    halves = [cpus[: len(cpus) // 2], cpus[len(cpus) // 2 : len(cpus) // 2 * 2]]
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(Job(COMMANDS[tool], workload, folder, half))
            for tool, half in zip(tools, halves, strict=True)
        ]
        for job in jobs:
            job.wait_until_running(after * BATCH)
        time.sleep(WARM_UP_S)
        threads = [job.thread_ids() for job in jobs]
        since = time.monotonic()
        for _ in range(len(WINDOWS) * 2 * round(seconds / SWAP_S / 2)):
            halves.reverse()
            for thread_ids, half in zip(threads, halves, strict=True):
                for thread_id in thread_ids:
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(thread_id, half)
            time.sleep(SWAP_S)
        edges = np.linspace(since, time.monotonic(), len(WINDOWS) + 1)
        return np.array([[job.rate(*window) for window in itertools.pairwise(edges)] for job in jobs])


def rate_alone(tool, workload, folder, seconds):
    with Job(COMMANDS[tool], workload, folder) as job:
        job.wait_until_running()
        since = time.monotonic() + WARM_UP_S
        time.sleep(WARM_UP_S + seconds)
        return job.rate(since, since + seconds)


def show(workload, tool, method, losses):
    mean, margin = mean_and_margin(losses)
    print(f"{workload:16} {tool:10} {mean:7.2%} ± {margin:.2%}   {len(losses)} {method}", flush=True)


def loss_side_by_side(tool, workload, folder, seconds, after, plain_first):
    order = 1 if plain_first else -1
    plain, other = rates_side_by_side(["plain", tool][::order], workload, folder, seconds, after)[::order]
    return 1 - other / plain


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--workloads", default="imagenet,32x32,tensors,tensors-j2")
    arguments.add_argument("--pairs", type=int, default=30, help="launches side by side")
    arguments.add_argument("--rounds", type=int, default=3, help="whole runs under each tool")
    arguments.add_argument("--seconds", type=float, default=10, help="the length of each window")
    arguments.add_argument("--after", type=int, default=0, help="batches to let pass before the first window")
    arguments.add_argument("--against", default="loadprof", choices=list(COMMANDS), help="plain checks the method")
    options = arguments.parse_args()
    folder = images(options)
    for workload in options.workloads.split(","):
        losses = [
            loss_side_by_side(options.against, workload, folder, options.seconds, options.after, plain_first=pair % 2)
            for pair in range(options.pairs)
        ]
        for window, values in zip(WINDOWS, np.transpose(losses), strict=False):
            show(workload, options.against, f"pairs side by side, {window}", values)
        rounds = [
            {
                tool: rate_alone(tool, workload, folder, options.seconds)
                for tool in random.sample(list(COMMANDS), len(COMMANDS))
            }
            for _ in range(options.rounds)
        ]
        for tool in list(COMMANDS)[1:] if rounds else []:
            show(workload, tool, "whole runs", [1 - rates[tool] / rates["plain"] for rates in rounds])


if __name__ == "__main__":
    main()
