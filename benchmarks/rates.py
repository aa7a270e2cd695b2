"""The rate that loadprof reports, against a bare loop over the same loader, in interleaved pairs."""

import itertools
import statistics
import tempfile
import time

import workloads
from harness import images, mean_and_margin, parser

import loadprof
from loadprof.workloads.loaders import new_loader
from loadprof.workloads.queue_loader import QueueLoader
from loadprof.workloads.recipes import Recipe
from loadprof.workloads.redraw import make_endless
from loadprof.workloads.standard import Dummy

WARM_UP_BATCHES = 6


def bare_rate(loader, seconds):
    """Over whole bursts of one batch from each of the two workers."""
    make_endless(loader, lambda: None)
    batches, samples = iter(loader), 0
    for _ in itertools.islice(batches, WARM_UP_BATCHES):
        pass
    started = time.perf_counter()
    for number, (inputs, _) in enumerate(batches, 1):
        samples += len(inputs)
        if number % 2 == 0 and time.perf_counter() - started > seconds:
            return samples / (time.perf_counter() - started)
    raise RuntimeError("the loader ended")


def reported_rate(loader, seconds):
    with tempfile.TemporaryDirectory() as scratch:
        return loadprof.profile(loader, seconds=seconds, output=scratch, quiet=True).loaders[0].samples_per_s


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=10)
    arguments.add_argument("--seconds", type=float, default=2.5)
    options = arguments.parse_args()
    photographs, small = workloads.imagenet(images(options)), workloads.SmallImages()

    def loader_of(dataset):
        return new_loader(dataset, {"num_workers": 2}, is_training=True)

    makers = {
        "imagenet": lambda: loader_of(photographs),
        "imagenet, queue": lambda: QueueLoader.like(loader_of(photographs), None),
        "32x32": lambda: loader_of(small),
        "dummy": lambda: loader_of(Dummy(Recipe())),
    }
    for name, make in makers.items():
        pairs = []
        for pair in range(options.pairs):
            order = 1 if pair % 2 else -1
            pairs.append([measure(make(), options.seconds) for measure in (bare_rate, reported_rate)[::order]][::order])
        mean, margin = mean_and_margin([reported / bare - 1 for bare, reported in pairs])
        print(
            f"{name:16} {mean:+.1%} ± {margin:.1%} of {statistics.mean(bare for bare, _ in pairs):,.0f} samples/s",
            flush=True,
        )


if __name__ == "__main__":
    main()
