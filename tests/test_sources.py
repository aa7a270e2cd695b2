"""`loadprof run SOURCE`, and what it says about bad input."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from conftest import LOADPROF, operations, save_image

DATA = """
import time
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

print("imported")


class Squares(Dataset):
    def __init__(self, length=20):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.tensor(index**2)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(8))


def make_loader(length=20, workers=1):
    return DataLoader(Squares(length), 5, num_workers=workers, prefetch_factor=3)


def batches():
    for _ in range(6):
        yield {"x": torch.ones(7, 2), "names": list("abcdefg")}


def wrapped():
    for batch in make_loader(100):
        yield batch


def both():
    return make_loader(), DataLoader(Stream(), 2, num_workers=1), ["cat", "dog"]


def broken():
    raise RuntimeError("no such bucket")


def unsendable():
    return DataLoader(Squares(), num_workers=1, collate_fn=lambda samples: lambda: None)


def sampled():
    return DataLoader(Squares(), batch_sampler=[[0, 1]])


def nothing():
    pass


dataset = Squares()
"""


@pytest.fixture
def project(shell):
    (shell.folder / "my data").mkdir()
    (shell.folder / "my data/données.py").write_text(DATA)
    (shell.folder / "data.py").write_text(DATA)
    return shell


def assert_one_message(result, status, *phrases):
    (message,) = result.err.splitlines()
    assert result.status == status
    assert all(phrase in message for phrase in phrases), message
    assert result.run is None


def test_the_built_in_sample_ends_by_itself_with_a_plain_report(shell):
    result = shell.loadprof("run")
    loader = result.loader
    assert (result.status, result.err) == (0, "")
    assert result.out.isascii()
    assert "\x1b" not in result.out
    assert len(result.out.splitlines()) <= 40
    assert loader["bottleneck"] in result.out.splitlines()[0]
    for phrase in ("built-in sample", "drawn again", "overhead", "Next: loadprof "):
        assert phrase in result.out
    assert (loader["batch_size"], loader["steady_state"], loader["epochs"]) == (64, True, 1)
    assert loader["samples_per_s_low"] < loader["samples_per_s"] < loader["samples_per_s_high"]
    assert {"RandomResizedCrop", "RandomHorizontalFlip", "ToTensor", "Normalize"} <= operations(loader).keys()
    assert len(loader["processes"]) == loader["workers"] + 1
    for process in loader["processes"]:
        assert len(process["pids"]) == 1
        assert 0 < process["uss_bytes"] <= process["pss_bytes"] <= process["rss_bytes"]
        assert [name for name, value in process.items() if value is None and name != "worker"] == []

    # The same again, without torch.
    script = "import sys; sys.modules['torch'] = None; from loadprof.cli.main import main; main(['report'])"
    assert shell.run(sys.executable, "-c", script).out == result.out
    shell.loadprof("report", result.run, "-o", "copy.json")
    assert json.loads((shell.folder / "copy.json").read_text())["loaders"] == result.report["loaders"]


def test_a_terminal_gets_progress_and_colour(shell):
    save_image(shell.folder / "photos/a.jpg")
    ours, theirs = pty.openpty()
    command = [*LOADPROF, "run", "photos", "--batches", "3"]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(command, cwd=shell.folder, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        screen = b""
        while b"Next: " not in screen:
            screen += os.read(ours, 65536)
    os.close(ours)
    assert b"Importing torch" in screen
    assert b"\x1b[1m" in screen


def test_a_function_keeps_its_settings_takes_arguments_and_works_under_spawn(project):
    options = ["--arg", "length=10", "--arg", "workers=2", "--start-method", "spawn", "--batches", "9", "--json", "-"]
    result = project.loadprof("run", "my data/données.py:make_loader", *options)
    (loader,) = json.loads(result.out)["loaders"]
    assert loader["name"].startswith("données.py:")
    assert (loader["workers"], loader["prefetch"], loader["batch_size"], loader["samples"]) == (2, 3, 5, 45)
    assert (loader["start_method"], loader["epochs"]) == ("spawn", 1)
    assert "drawn again" in result.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("data:dataset --batches 2", {"batch_size": 64, "samples": 128}),
        ("data.py:Squares -b 8 -j 0 --epochs 2", {"workers": 0, "samples": 40, "batches": 6, "epochs": 2}),
        ("data.py:make_loader -j 0 -b 2 --batches 20 --step-ms 100", {"samples": 40, "bottleneck": "none"}),
        ("data.py:Stream -b 4 -j 1 --batches 6", {"samples": 24, "persistent_workers": True, "epoch_gap_s": None}),
        ("data.py:batches", {"samples": 42, "name": "data.py:batches"}),
        ("data.py:wrapped", {"samples": 100, "workers": 1, "bottleneck": "read"}),
    ],
)
def test_each_kind_of_source(project, arguments, expected):
    loader = project.loadprof("run", *arguments.split()).loader
    assert {name: loader[name] for name in expected} == expected


def test_each_loader_that_a_function_returns_is_measured(project):
    assert project.loadprof("run", "data.py:both", "--batches", "4").by_dataset.keys() == {"Squares", "Stream"}


def test_untidy_folders_just_work(shell):
    train = shell.folder / "mes données/Train"
    save_image(train / "café au lait/a b.JPG")
    save_image(train / "café au lait/cmyk.jpeg", "CMYK")
    save_image(train / "[bold]grey/grey.Jpg", "L")
    save_image(train / "[bold]grey/deeper/really_png.JPEG", "RGBA", "PNG")
    (train / "linked").symlink_to(save_image(shell.folder / "elsewhere/real.png", "P", "PNG").parent)
    (train / "linked/loop").symlink_to(train)
    (train / "linked/dangling.jpg").symlink_to("nowhere")
    (train / "empty").mkdir()
    save_image(train / ".ipynb_checkpoints/a-checkpoint.jpg")
    save_image(shell.folder / "mes données/val/unused.jpg")
    for stray in (".DS_Store", "café au lait/._a b.JPG", "café au lait/notes.txt", "Thumbs.db"):
        (train / stray).write_text("not an image")
    (shell.folder / "random.py").write_text("raise SystemExit('shadowed')")
    result = shell.run(
        os.path.join(os.path.dirname(sys.executable), "loadprof"), "run", "mes données/", "--epochs", "1"
    )
    assert (result.status, result.loader["samples"], result.loader["name"]) == (0, 5, "mes données")


def test_cold_reads_come_from_the_device(shell):
    for number in range(64):
        save_image(shell.folder / f"photos/{number}.jpg", size=(400, 300))
    warm = shell.loadprof("run", "photos", "-j", "1", "-b", "8", "--seconds", "1.5")
    assert "page cache, which flatters storage" in warm.out
    cold = shell.loadprof("run", "photos", "-j", "1", "-b", "8", "--seconds", "1.5", "--cold")
    if not cold.loader["processes"][1]["storage_read_bytes"] and "tmpfs" in shell.run("stat", "-fc%T", ".").out:
        pytest.skip("the temporary folder is in memory")
    assert "page cache, which flatters storage" not in cold.out


@pytest.mark.parametrize("workers", [0, 2])
def test_a_corrupt_image_is_named(shell, workers):
    path = save_image(shell.folder / "photos/cut short.jpg")
    path.write_bytes(path.read_bytes()[:1000])
    result = shell.loadprof("run", "photos", "-j", workers)
    (message,) = result.err.splitlines()
    assert (result.status, str(path) in message, "--allow-truncated" in message) == (1, True, True)
    assert [finding["evidence"]["path"] for finding in result.report["findings"]] == [str(path)]


def test_a_corrupt_image_is_named_in_the_users_own_loader(shell):
    path = save_image(shell.folder / "photos/cat/cut.jpg")
    path.write_bytes(path.read_bytes()[:1000])
    script = "import torch, torchvision as v; list(torch.utils.data.DataLoader(v.datasets.ImageFolder('photos')))"
    result = shell.loadprof("run", "--", sys.executable, "-c", script)
    assert result.status == 1
    assert re.search(r"bad-sample.*: photos/cat/cut.jpg \(sample \d+\) could not be loaded", result.err)


@pytest.mark.parametrize(
    ("arguments", "status", "phrases"),
    [
        ("nowhere", 1, ["nowhere does not exist"]),
        ("empty", 1, ["no images in"]),
        ("missing.py:loader", 1, ["missing.py does not exist"]),
        ("no.such:loader", 1, ["no module no.such"]),
        ("data.py:make_lodaer", 1, ["no `make_lodaer`", "make_loader", "dataset"]),
        ("data.py", 1, ["-- python data.py", "needs a name", "make_loader"]),
        ("data.py:nothing", 1, ["gave None"]),
        ("data.py:make_loader --arg lenght=3", 2, ["lenght"]),
        ("data.py:make_loader --arg length=0", 1, ["gave no batches"]),
        ("data.py:sampled -b 4", 2, ["-b cannot apply"]),
        ("data.py:dataset -- python", 2, ["both a SOURCE"]),
        ("-j 0 --prefetch 2", 2, ["--prefetch needs workers"]),
        ("--step-ms 5 -- python", 2, ["--step-ms is for a SOURCE"]),
        ("-o data.py", 1, ["is a file"]),
        ("-b 10000000 -j 2", 1, ["shared memory", "--shm-size"]),
        ("-- no-such-program", 127, ["cannot run no-such-program"]),
        ("-- PYTHON -c pass", 1, ["never iterated"]),
        ("-- PYTHON -c exit(5)", 5, ["status 5"]),
        ("-- PYTHON -I -c pass", 1, ["probe never entered", "-I"]),
    ],
)
def test_bad_input_gets_one_message(project, arguments, status, phrases):
    (project.folder / "empty/class").mkdir(parents=True)
    words = [sys.executable if word == "PYTHON" else word for word in arguments.split()]
    assert_one_message(project.loadprof("run", *words), status, *phrases)


def test_an_error_in_the_users_code_shows_their_traceback_and_not_ours(project):
    result = project.loadprof("run", "data.py:broken")
    assert result.status == 1
    assert [line.split('"')[1] for line in result.err.splitlines() if "File" in line] == [
        str(project.folder / "data.py")
    ]
    assert result.err.endswith("RuntimeError: no such bucket\n")


def test_a_batch_that_cannot_be_sent_does_not_hang(project):
    result = project.loadprof("run", "data.py:unsendable")
    assert result.status == 1
    assert "could not send a batch" in result.err


def test_shared_memory_that_runs_out_is_explained(shell):
    mount = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        'mount -t tmpfs -o size=8m none /dev/shm && "$@"',
        "sh",
    ]
    if not shutil.which("unshare") or shell.run(*mount, "true").status:
        pytest.skip("needs a mount namespace")
    (shell.folder / "big.py").write_text("import torch\ndata = torch.utils.data.TensorDataset(torch.ones(64, 100_000))")
    result = shell.run(*mount, *LOADPROF, "run", "big.py:data", "-j", "1")
    assert result.status == 1
    assert "--shm-size" in result.err.splitlines()[-1]
    assert "Traceback" not in result.err


@pytest.mark.parametrize("arguments", ["", "nowhere", ".", "-o report.xyz"])
def test_report_explains_what_it_cannot_open(shell, arguments):
    assert_one_message(shell.loadprof("report", *arguments.split()), 2 if "-o" in arguments else 1)


def test_help_imports_nothing_heavy(shell):
    result = shell.run(sys.executable, "-X", "importtime", "-m", "loadprof", "run", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "rich", "psutil"}
