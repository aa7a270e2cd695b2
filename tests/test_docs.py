"""The commands and links in the documentation."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import JOBS, save_image

from loadprof.cli.main import main

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
TRAIN = """import time, torch
from my_data import make_loader
for _ in make_loader():
    time.sleep(0.06)
"""
MY_DATA = """import torch, torchvision.transforms as steps
class Rows(torch.utils.data.Dataset):
    transform = steps.Normalize(0, 1)
    def __len__(self):
        return 64
    def __getitem__(self, index):
        return self.transform(torch.ones(1, 4, 4))
def make_loader(split="train"):
    return torch.utils.data.DataLoader(Rows(), 2, num_workers=1)
"""


def commands_in(*pages):
    """Without usage lines, which have brackets. PID stands for a number."""
    lines = (
        line
        for page in pages
        for line in re.findall(r"(?:^ {4}(?:srun )?|\| `)loadprof ([a-z][^`\n]*)", page.read_text(), re.M)
    )
    return list(dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines if "[" not in line))


@pytest.mark.parametrize("words", commands_in(*PAGES), ids=" ".join)
def test_every_command_has_options_that_exist(words):
    context = main.commands[words[0]].make_context(words[0], ["1" if word == "PID" else word for word in words[1:]])
    assert context.args == []


@pytest.fixture(scope="module")
def project(module_shell):
    (module_shell.folder / "train.py").write_text(TRAIN)
    (module_shell.folder / "my_data.py").write_text(MY_DATA)
    save_image(module_shell.folder / "imagenet/train/n01/0.JPEG")
    assert module_shell.loadprof("run", "--", sys.executable, "train.py").status == 0
    return module_shell


@pytest.mark.parametrize("words", commands_in(PROJECT / "README.md", PROJECT / "docs/guide.md"), ids=" ".join)
def test_the_commands_of_the_readme_and_the_guide_run(project, words):
    """With limits that keep them short, and without the viewer, which serves until Ctrl-C."""
    job = (
        subprocess.Popen([sys.executable, JOBS / "endless.py", "fork"], stdout=subprocess.PIPE)
        if "PID" in words
        else None
    )
    stand_ins = {
        "python": sys.executable,
        "/data/imagenet": "imagenet",
        "PID": job and job.stdout.readline() and job.pid,
    }
    limit = {"tune": 12, "attach": 3 * ("PID" in words), "run": 1 * ("--" not in words)}.get(words[0])
    verb, *rest = (stand_ins.get(word, word) for word in words if word != "--view")
    try:
        result = project.loadprof(verb, *["--seconds", limit] * bool(limit), *rest)
    finally:
        if job:
            job.terminate()
            job.wait()
    assert result.status == 0, result.err
    assert result.out or result.err or (project.folder / words[-1]).stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        broken += [(file, anchor)] * (not target.exists() or (bool(anchor) and anchor not in anchors))
    assert broken == []
