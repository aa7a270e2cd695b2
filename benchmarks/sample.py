"""How long the built-in sample takes to make, and how like real photographs it is."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from harness import parser
from PIL import Image

from loadprof.workloads import sample
from loadprof.workloads.image_index import index_folder

ROUNDS = 7
MOST_FILES = 2000


def decode_ms(paths):
    started = time.process_time()
    for path in paths:
        with Image.open(path) as image:
            image.convert("RGB")
    return (time.process_time() - started) * 1000 / len(paths)


def main():
    options = parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        sample.generate(Path(scratch))
        print(f"generated in {time.monotonic() - started:.2f} s")
        sets = {"sample": index_folder(scratch).paths}
        if options.data:
            paths = index_folder(options.data).paths
            sets["real"] = paths[:: 1 + len(paths) // MOST_FILES]
        rounds = [{name: decode_ms(paths) for name, paths in sets.items()} for _ in range(ROUNDS)]
        sizes = {name: statistics.mean(map(os.path.getsize, paths)) for name, paths in sets.items()}
    for name, size in sizes.items():
        print(f"{name:7} {size / 1000:.0f} kB, {statistics.median(times[name] for times in rounds):.2f} ms to decode")
    if options.data:
        ratio = statistics.median(times["sample"] / times["real"] for times in rounds)
        print(f"sample / real: size {sizes['sample'] / sizes['real']:.2f}, decoding {ratio:.2f}")


if __name__ == "__main__":
    main()
