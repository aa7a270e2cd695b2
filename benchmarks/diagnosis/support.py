"""What the benchmark's scripts share: a stand-in for the model, seeded data, and a slow file server.

Data files are made on first use and kept under $BENCH_DATA. No planted cause lives here.
"""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

SAMPLE_RATE = 16_000


def train_step(ms):
    """Stand for a GPU step, which takes time and leaves the CPUs free."""
    time.sleep(ms / 1000)


def cached(name, fill):
    """Return the data folder `name`. If it is missing, `fill(folder)` makes it, and it appears whole or not at all."""
    root = Path(os.environ.get("BENCH_DATA") or Path(tempfile.gettempdir()) / f"diagnosis-data-{os.getuid()}")
    folder = root / name
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=root, prefix=".draft-"))
        try:
            fill(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another rank made it first.
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def photo_folder(count, width, height, grain=24):
    """Return a root of four class folders with `count` different JPEGs. More `grain` makes larger files."""

    def fill(folder):
        from PIL import Image

        rng = np.random.default_rng([count, width, height])
        noise = rng.integers(0, grain, (height, width, 3), dtype=np.uint8)
        for index in range(count):
            colours = Image.fromarray(rng.integers(0, 256 - grain, (6, 8, 3), dtype=np.uint8))
            pixels = np.asarray(colours.resize((width, height), Image.Resampling.BILINEAR)) + noise
            path = folder / f"class{index % 4}" / f"{index:05}.jpg"
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(pixels).save(path, quality=90)

    return cached(f"photos-{count}-{width}x{height}-{grain}", fill)


def photos(count, width, height, grain=24):
    """Return the paths in `photo_folder`."""
    return sorted(photo_folder(count, width, height, grain).glob("*/*.jpg"))


def recordings(count, seconds):
    """Return the paths of `count` different mono FLAC files."""

    def fill(folder):
        import soundfile

        rng = np.random.default_rng([count, seconds])
        phase = np.arange(seconds * SAMPLE_RATE, dtype=np.float32) * (2 * np.pi / SAMPLE_RATE)
        for index in range(count):
            wave = 3000 * np.sin(phase * rng.uniform(80, 800)) + rng.integers(-2, 3, len(phase))
            soundfile.write(folder / f"{index:05}.flac", wave.astype(np.int16), SAMPLE_RATE)

    return sorted(cached(f"recordings-{count}-{seconds}s", fill).iterdir())


def words(count):
    """Return a vocabulary."""
    return [f"w{index:x}" for index in range(count)]


def sentences(count, length=40, vocabulary=5000, seed=0):
    """Return `count` different texts, each of between half of `length` and `length` words."""
    rng = np.random.default_rng(seed)
    known = np.array(words(vocabulary), dtype=object)
    return [" ".join(known[rng.integers(0, vocabulary, size)]) for size in rng.integers(length // 2, length + 1, count)]


def text_shards(count, rows):
    """Return the paths of JSON Lines files whose rows have an `id`, a `text` and a `label`."""

    def fill(folder):
        for shard in range(count):
            with open(folder / f"{shard:03}.jsonl", "w") as file:
                for row, text in enumerate(sentences(rows, seed=shard)):
                    print(json.dumps({"id": shard * rows + row, "text": text, "label": row % 2}), file=file)

    return sorted(cached(f"text-{count}x{rows}", fill).iterdir())


def binary_files(count, size):
    """Return the paths of `count` files of `size` random bytes, all in one folder."""

    def fill(folder):
        rng = np.random.default_rng([count, size])
        for index in range(count):
            (folder / f"{index:05}.bin").write_bytes(rng.bytes(size))

    return sorted(cached(f"binary-{count}x{size}", fill).iterdir())


def hdf5_file(shape, chunks):
    """Return the path of an HDF5 file with one gzipped int16 dataset, `signals`."""

    def fill(folder):
        import h5py

        values = np.random.default_rng(0).integers(0, 64, shape, dtype=np.int16)
        with h5py.File(folder / "data.h5", "w") as file:
            file.create_dataset("signals", data=values, chunks=chunks, compression="gzip", compression_opts=1)

    return cached("hdf5-" + "-".join(map(str, (*shape, *chunks))), fill) / "data.h5"


@contextlib.contextmanager
def serve(folder, delay_ms=0, mb_per_s=0):
    """Serve `folder` on loopback from another process, and yield its URL.

    Each response starts after `delay_ms`, and flows at `mb_per_s` if that is given.
    """
    os.environ["no_proxy"] = "127.0.0.1"
    command = [sys.executable, __file__, str(folder), str(delay_ms), str(mb_per_s)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


def _run_server(folder, delay_ms, mb_per_s):
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            time.sleep(delay_ms / 1000)
            with contextlib.suppress(ConnectionError):
                super().do_GET()

        def copyfile(self, source, output):
            while block := source.read(16384):
                if mb_per_s:
                    time.sleep(len(block) / mb_per_s / 1e6)
                output.write(block)

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # Returns when the script is gone, however it ended.


if __name__ == "__main__":
    _run_server(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))
