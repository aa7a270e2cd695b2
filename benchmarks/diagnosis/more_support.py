"""More seeded data for the benchmark's scripts, and stand-ins for the limits of a smaller machine."""

import functools
import io
import os
import resource
import signal
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
from support import cached, sentences


def review_table(groups, rows):
    """Return the path of a Parquet file with `groups` row groups and the columns `id`, `text` and `stars`."""

    def fill(folder):
        import pyarrow as pa
        import pyarrow.parquet as pq

        ids = np.arange(groups * rows)
        table = pa.table({"id": ids, "text": sentences(len(ids)), "stars": ids % 5})
        pq.write_table(table, folder / "reviews.parquet", row_group_size=rows)

    return cached(f"reviews-{groups}x{rows}", fill) / "reviews.parquet"


def embedding_archive(count, width):
    """Return the path of a tar file with `count` members, each `width` raw float32 values."""

    def fill(folder):
        rng = np.random.default_rng([count, width])
        with tarfile.open(folder / "embeddings.tar", "w") as archive:
            for index in range(count):
                member = tarfile.TarInfo(f"{index:05}.f32")
                member.size = 4 * width
                archive.addfile(member, io.BytesIO(rng.random(width, dtype=np.float32).tobytes()))

    return cached(f"embeddings-{count}x{width}", fill) / "embeddings.tar"


def token_file(count):
    """Return the path of a file of `count` raw uint16 tokens."""

    def fill(folder):
        np.random.default_rng(count).integers(0, 50_000, count, dtype=np.uint16).tofile(folder / "tokens.bin")

    return cached(f"tokens-{count}", fill) / "tokens.bin"


def point_clouds(count, points, every, most):
    """Return the paths of .npy files of `points` 3-D points. One file in `every` has `most` points instead."""

    def fill(folder):
        rng = np.random.default_rng([count, points])
        for index in range(count):
            size = most if index % every == every // 2 else points
            np.save(folder / f"{index:05}.npy", rng.random((size, 3), dtype=np.float32))

    return sorted(cached(f"clouds-{count}-{points}-{every}-{most}", fill).iterdir())


def heartbeats(count, cut=None):
    """Return the paths of .npz files with a `trace` and a `label`. File number `cut` lacks its second half."""

    def fill(folder):
        rng = np.random.default_rng([count, cut or 0])
        for index in range(count):
            path = folder / f"{index:05}.npz"
            np.savez(path, trace=rng.random((2, 500), dtype=np.float32), label=index % 3)
            if index == cut:
                os.truncate(path, path.stat().st_size // 2)

    return sorted(cached(f"heartbeats-{count}-{cut}", fill).iterdir())


def desktop_file_limit():
    """Allow 1024 open files, as a login shell does on most Linux distributions."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def memory_allowance(mb):
    """Return a `worker_init_fn` that stands for the OOM killer: a worker that grows by `mb` gets SIGKILL."""
    return functools.partial(_enforce_allowance, mb)


def _enforce_allowance(mb, worker_id):
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20

    def watch(limit):
        while resident_mb() < limit:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, args=(resident_mb() + mb,), daemon=True).start()
