"""How much `attach` slows a job, beside plain py-spy, and how close its stage shares are to those of `run`.

One job runs throughout. Each tool's turn, its start-up included, is compared with the job's rate just before
and just after it.
"""

import json
import statistics
import subprocess
import tempfile
import time

from harness import COMMANDS, HERE, LOADPROF, PYTHON, TOOLS, Job, images, loadprof_report, mean_and_margin, parser


def rate_during(job, action):
    since = time.monotonic()
    result = action()
    return job.rate(since, time.monotonic()), result


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--workloads", default="imagenet,32x32")
    arguments.add_argument("--rounds", type=int, default=8)
    arguments.add_argument("--peer-rounds", type=int, default=2)
    arguments.add_argument("--seconds", type=int, default=15)
    options = arguments.parse_args()
    folder = images(options)
    for workload in options.workloads.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            compare(workload, folder, scratch, options)


def compare(workload, folder, scratch, options):
    with subprocess.Popen(["sleep", "infinity"], stdout=subprocess.PIPE) as silence:
        script = [PYTHON, str(HERE / "workloads.py"), workload, folder, "log"]
        (recorded,) = loadprof_report("--seconds", "10", "--", *script, stdin=silence.stdout)["loaders"]
        silence.kill()
    with Job(COMMANDS["plain"], workload, folder) as job:
        job.wait_until_running()
        pid, seconds = str(job.process.pid), str(options.seconds)
        commands = {
            "attach": [LOADPROF, "attach", pid, "--seconds", seconds, "--json", "-"],
            "py-spy": [str(TOOLS / "py-spy"), "record", "-s", "-p", pid, "-d", seconds, "-o", "flame.svg"],
        }
        losses, reports = {tool: [] for tool in commands}, []
        before, _ = rate_during(job, lambda: time.sleep(options.seconds / 2))
        for number in range(options.rounds):
            for tool in list(commands)[: 1 + (number < options.peer_rounds)]:
                rate, output = rate_during(
                    job,
                    lambda tool=tool: subprocess.check_output(commands[tool], cwd=scratch, stderr=subprocess.DEVNULL),
                )
                after, _ = rate_during(job, lambda: time.sleep(options.seconds / 2))
                losses[tool].append(1 - rate / statistics.mean([before, after]))
                before = after
                if tool == "attach":
                    reports.append(json.loads(output))
    for tool, values in losses.items():
        print(
            f"{workload:9} {tool:7} slows it {'{:.1%} ± {:.1%}'.format(*mean_and_margin(values))} ({len(values)} turns)"
        )
    loaders = [report["loaders"][0] for report in reports]
    gaps = [
        max(
            abs((time["share"] or 0) - (recorded["stages"][stage]["share"] or 0))
            for stage, time in loader["stages"].items()
        )
        for loader in loaders
    ]
    print(f"  its own CPU time: {statistics.mean(report['overhead']['share'] for report in reports):.1%} of the job's")
    print(
        f"  largest difference from run in a stage's share: median {statistics.median(gaps):.1%}, worst {max(gaps):.1%}"
    )
    verdicts = [loader["bottleneck"] + "?" * bool(loader["close_second"]) for loader in loaders]
    print(f"  verdicts: run {recorded['bottleneck']}; attach {' '.join(verdicts)} (? is too close to tell)", flush=True)


if __name__ == "__main__":
    main()
