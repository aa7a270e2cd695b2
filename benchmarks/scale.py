"""How long a report takes, and how much memory, for 1,024 ranks and for a million batches.

The ranks are copies of a real rank with 8 workers, on 128 hosts. One of them is slow.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import LOADPROF, PYTHON
from playwright.sync_api import sync_playwright

RANK = """if True:
    import sys, time, torch
    from torchvision import transforms as v1

    class Pictures(torch.utils.data.Dataset):
        steps = v1.Compose([v1.RandomCrop(24), v1.RandomHorizontalFlip(), v1.Normalize(0, 1)])

        def __len__(self):
            return 8 * 400

        def __getitem__(self, index):
            time.sleep(float(sys.argv[1]))
            return self.steps(torch.zeros(3, 32, 32)), index

    with torch.no_grad():
        for _ in torch.utils.data.DataLoader(Pictures(), 8, num_workers=8):
            time.sleep(0.05)
"""
MILLION = """if True:
    import torch
    rows = torch.utils.data.TensorDataset(torch.zeros(400_000, 4))
    loader = torch.utils.data.DataLoader(rows, 4, shuffle=True)
    for _ in range(10):
        for _ in loader:
            pass
"""
WHEN_DRAWN = """new Promise((resolve) =>
    setInterval(() => document.querySelector(".drawn") && resolve(performance.now()), 10))"""


def record(run, script, *arguments):
    subprocess.run(
        [LOADPROF, "run", "-o", run, "--", PYTHON, "-c", script, *arguments], check=True, capture_output=True
    )


def copy_rank(source, run, rank, ranks):
    folder = run / "recording" / f"task-job-{rank}"
    folder.mkdir(parents=True)
    for path in source.glob("recording/*.jsonl"):
        text = re.sub(r'"loader":"', f'"loader":"{rank}-', path.read_text())
        text = re.sub(r'"host":"[^"]*"', f'"host":"node{rank // 8}"', text)
        text = re.sub(r'"opened_ns":(\d+)', lambda found: f'"opened_ns":{int(found[1]) + rank}', text)
        text = text.replace('"rank":0', f'"rank":{rank}').replace('"ranks":null', f'"ranks":{ranks}')
        (folder / f"{rank}-{path.name}").write_text(text)


def time_report(name, run):
    size = sum(path.stat().st_size for path in run.rglob("*.jsonl"))
    for suffix in ("json", "html"):
        started, output = time.monotonic(), run / f"out.{suffix}"
        process = subprocess.Popen([LOADPROF, "report", run, "-o", output])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        figures = f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB"
        print(f"{name}, {size / 1e6:.1f} MB recorded: {figures} for {output.stat().st_size / 1e6:.1f} MB of {suffix}")
    print(" ", json.loads((run / "out.json").read_text())["verdict"])


def time_opening(path, repeats=5):
    """Each time in a new context, which has no compiled scripts to reuse."""
    painted, drawn = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for _ in range(repeats):
            page = browser.new_page()
            page.goto(path.resolve().as_uri(), wait_until="commit")
            drawn.append(page.evaluate(WHEN_DRAWN))
            painted.append(page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime"))
            page.close()
    for name, times in (("text shown", painted), ("charts drawn", drawn)):
        print(f"  {name}: median {statistics.median(times) / 1e3:.1f} s, slowest {max(times) / 1e3:.1f} s")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--ranks", type=int, default=1024)
    arguments.add_argument("--keep", type=Path, help="save the runs here")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        usual, slow, job, million = (
            Path(options.keep or scratch, name) for name in ("usual", "slow", "job", "million")
        )
        record(usual, RANK, "0.02")
        record(slow, RANK, "0.1")
        for rank in range(options.ranks):
            copy_rank(slow if rank == options.ranks * 2 // 3 else usual, job, rank, options.ranks)
        record(million, MILLION)
        time_report(f"{options.ranks} ranks", job)
        time_report("A million batches", million)
        time_opening(million / "out.html")


if __name__ == "__main__":
    main()
