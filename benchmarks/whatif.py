"""`whatif`'s predictions against real reruns.

Each pair has one recording, between two bare runs of the changed loader, so that a drifting machine favours neither.
Each loader also has a pair with no change, whose error is the machine's alone.
"""

import contextlib
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict

import numpy as np
import predicted
from harness import LOADPROF, images, parser
from torch.utils.data import DataLoader, RandomSampler

import loadprof

CONTROL = "no change"


@contextlib.contextmanager
def confined(cpus):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cpus])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def loop(make, seconds, workers, batch, prefetch=2, cpus=None, step_ms=0, step_work=0, **options):
    """Samples per second, over whole bursts after the prefetched ones."""
    dataset, burst = make(**options), max(1, workers)
    sampler, warm_up = RandomSampler(dataset, num_samples=10**12), burst * (prefetch + 1)
    loader = DataLoader(
        dataset, batch, sampler=sampler, num_workers=workers, prefetch_factor=prefetch if workers else None
    )
    with confined(cpus):
        for number, _ in enumerate(loader, 1 - warm_up):
            now = time.perf_counter()
            if number <= 0:
                started = now
            elif number % burst == 0 and number >= 4 * burst and now - started > seconds:
                return number * batch / (now - started)
            if step_ms:
                time.sleep(step_ms / 1000)
            predicted.compute(step_work)
    raise RuntimeError("the loader ended")


def predict(make, seconds, settings, words, folder):
    with loadprof.record(folder, quiet=True):
        loop(make, seconds, **settings)
    started = time.perf_counter()
    shown = subprocess.run([LOADPROF, "whatif", folder, *words, "--json", "-"], check=True, capture_output=True)
    return json.loads(shown.stdout), time.perf_counter() - started


def summarise(name, rows):
    errors, noise, held, took = np.abs(np.array(rows, dtype=float)).T
    print(
        f"{name:15} {len(rows):3} pairs: median {np.median(errors):.1%}, "
        f"90th percentile {np.percentile(errors, 90):.1%}, "
        f"in range {held.mean():.0%}; reruns differ by {np.median(noise):.1%}; slowest answer {took.max():.2f} s"
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=float, default=3, help="of each recording; each rerun takes half")
    arguments.add_argument("--only", default="", help="kinds with this in their name")
    arguments.add_argument("--keep", help="save the recordings here")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", message="This DataLoader will create")
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for case, (kind, make, settings, changes) in enumerate(predicted.cases(images(options))):
            for number, (words, change) in enumerate([*changes, ([], {})] if options.only in kind else []):
                folder = os.path.join(options.keep or scratch, f"{case}-{number}")
                before = loop(make, options.seconds / 2, **{**settings, **change})
                answer, took = predict(make, options.seconds, settings, words, folder)
                after = loop(make, options.seconds / 2, **{**settings, **change})
                truth = 2 / (1 / before + 1 / after)
                error, is_held = answer["samples_per_s"] / truth - 1, answer["low"] <= truth <= answer["high"]
                results[kind if words else CONTROL].append((error, after / before - 1, is_held, took))
                print(
                    f"{case}-{number} {kind} {' '.join(words)}: from {answer['recorded_samples_per_s']:.0f} "
                    f"to {answer['samples_per_s']:.0f}, really {before:.0f} and {after:.0f}: {error:+.0%}",
                    "" if is_held else "(out of range)",
                    flush=True,
                )
    for kind, rows in {
        **results,
        "all": [row for kind, group in results.items() if kind != CONTROL for row in group],
    }.items():
        summarise(kind, rows)


if __name__ == "__main__":
    main()
