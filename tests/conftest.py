import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")

JOBS = Path(__file__).parent / "jobs"
LOADPROF = [sys.executable, "-m", "loadprof"]


@dataclass
class Result:
    status: int
    out: str
    err: str
    run: Path | None

    @property
    def report(self):
        assert self.run, self.err
        return json.loads((self.run / "report.json").read_text())

    @property
    def loader(self):
        (only,) = self.report["loaders"]
        return only

    @property
    def by_dataset(self):
        return {loader["dataset"]: loader for loader in self.report["loaders"]}


class Shell:
    """Runs programs in a folder of their own, and checks that they leave no process behind."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *command, env=None, **options):
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache"), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )

    def finish(self, process, text=None):
        out, err = process.communicate(text)
        left = [other for other in psutil.process_iter() if is_live_member(other, process.pid)]
        # multiprocessing's resource tracker closes its output a moment before it exits.
        assert psutil.wait_procs(left, timeout=1)[1] == [] or not any(is_live_member(p, process.pid) for p in left)
        runs = sorted(self.folder.glob("profiles/*/recording"), key=lambda path: path.stat().st_mtime_ns)
        return Result(process.returncode, out, err, runs[-1].parent if runs else None)

    def run(self, *command, text=None, **options):
        return self.finish(self.start(*command, **options), text)

    def loadprof(self, *arguments, **options):
        return self.run(*LOADPROF, *arguments, **options)

    def job(self, name, *arguments, before=(), verb="run", **options):
        return self.loadprof(verb, *before, "--", sys.executable, JOBS / name, *arguments, **options)


def is_live_member(process, session):
    try:
        return os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture(scope="module")
def module_shell(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program and not os.environ.get("LOADPROF_NEEDS_ALL"):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


def save_image(path, mode="RGB", kind="JPEG", size=(96, 64)):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(path, kind)
    return path


def line_of(job, text):
    return next(number for number, line in enumerate((JOBS / job).read_text().splitlines(), 1) if text in line)


def operations(loader):
    return {operation["name"]: operation for operation in loader["operations"]}
