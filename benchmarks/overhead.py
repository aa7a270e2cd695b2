"""Throughput lost to recording, beside py-spy and VizTracer.

Two separate runs on a shared machine differ by more than loadprof costs. So for loadprof, the plain job and
the recorded one take turns of 200 ms, and meet the same noise. Its timers run on while it is paused, which
has it do twice its usual periodic work: the figure is an upper bound. py-spy would race to make up the
samples that it missed in a pause, so the peers get whole runs in random order, with loadprof beside them.
"""

import contextlib
import random

from harness import COMMANDS, Job, images, mean_and_margin, parser

TURN_S = 0.2
WARM_UP_S = 1.5
WARM_UP_TURNS = 12


def rates_in_turns(tools, workload, folder, seconds):
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(Job(COMMANDS[tool], workload, folder)) for tool in tools]
        for job in jobs:
            job.wait_until_running()
            job.pause()
        # In turns too: the probe takes the first few pauses for stalls, and looks into them at some cost.
        for _ in range(WARM_UP_TURNS):
            for job in jobs:
                job.take_turn(TURN_S, counted=False)
        for _ in range(round(seconds / TURN_S)):
            for job in jobs:
                job.take_turn(TURN_S)
        return [job.rate() for job in jobs]


def rate_alone(tool, workload, folder, seconds):
    with Job(COMMANDS[tool], workload, folder) as job:
        job.wait_until_running()
        job.take_turn(WARM_UP_S, counted=False, pause=False)
        job.take_turn(seconds, pause=False)
        return job.rate()


def show(workload, tool, method, losses):
    mean, margin = mean_and_margin(losses)
    print(f"{workload:11} {tool:10} {mean:7.2%} ± {margin:.2%}   {len(losses)} {method}", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--workloads", default="imagenet,32x32,tensors,tensors-j2")
    arguments.add_argument("--pairs", type=int, default=30, help="launches of the two jobs that take turns")
    arguments.add_argument("--rounds", type=int, default=3, help="whole runs under each tool")
    arguments.add_argument("--seconds", type=float, default=5, help="measured time for each job")
    arguments.add_argument(
        "--against", default="loadprof", choices=["loadprof", "plain"], help="plain checks the method"
    )
    options = arguments.parse_args()
    folder = images(options)
    for workload in options.workloads.split(","):
        losses = []
        for pair in range(options.pairs):
            order = 1 if pair % 2 else -1
            plain, other = rates_in_turns(["plain", options.against][::order], workload, folder, options.seconds)[
                ::order
            ]
            losses.append(1 - other / plain)
        if losses:
            show(workload, options.against, "pairs taking turns", losses)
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
