"""`tune` on real loaders, what it refuses to try, and what it counts as proof."""

import math
import random
import sys
import time

import pytest
import torch
from conftest import JOBS, line_of, save_image
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from loadprof.analysis.tuning import summarise_tuning
from loadprof.experiments.tune.bench import Bench
from loadprof.experiments.tune.candidates import candidates, workers_fix
from loadprof.experiments.tune.filling import filled
from loadprof.experiments.tune.timing import Subject, Timer
from loadprof.experiments.tune.variants import Fix
from loadprof.recording.reader import Recording, Stream
from loadprof.recording.tune_events import Passed, TunedVariant, TuneTrial
from loadprof.remedies import jpeg
from loadprof.workloads.progress import Status

sys.path.insert(0, str(JOBS))
import tunable

TUNABLE = JOBS / "tunable.py"
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def pasted(report, loader):
    namespace = {"loader": loader}
    exec(report["best"]["code"], namespace)
    return namespace["loader"]


def epoch_of(loader):
    torch.manual_seed(0)
    return [[field.tolist() for field in batch] for batch in loader]


def test_the_printed_code_runs_and_gives_the_same_batches(shell):
    result = shell.loadprof("tune", f"{TUNABLE}:rows", "--seconds", 20)
    report = result.report
    assert (result.status, report["best"]["changes"], report["best"]["output"]["label"]) == (
        0,
        ["whole_batches"],
        "identical",
    )
    assert report["best"]["ratio_low"] > 1
    assert report["best_settings_only"]["samples_per_s"] <= report["best"]["samples_per_s"]
    printed = result.out.partition("name for it:\n")[2].partition("\nChecked on")[0]
    code = "\n".join(line.strip() for line in printed.strip().splitlines())
    assert code == report["best"]["code"].strip()
    assert epoch_of(pasted(report, tunable.rows())) == epoch_of(tunable.rows())
    assert shell.loadprof("report").out == result.out


def test_a_command_is_started_once_and_saves_no_checkpoint(shell):
    before = TUNABLE.read_bytes()
    result = shell.job("tunable.py", 0.001, 4000, verb="tune", before=["--seconds", 25])
    assert (result.status, result.out, (shell.folder / "log").read_text()) == (0, "", "started\n"), result.err
    assert not (shell.folder / "checkpoint").exists()
    assert TUNABLE.read_bytes() == before
    assert result.report["setup"]["loader"] == f"tunable.py:{line_of('tunable.py', 'Subset(Remote()')}"
    assert result.report["best"]["ratio_low"] > 1, result.err
    assert sorted(row for _, rows in epoch_of(pasted(result.report, tunable.remote())) for row in rows) == list(
        range(4000)
    )


def test_a_job_that_does_not_wait_gets_no_gain_and_never_ends_an_epoch(shell):
    result = shell.job("tunable.py", 0.4, 48, verb="tune", before=["--seconds", 40, "--persistent-workers"])
    assert (result.status, result.report["best"]["changes"], result.report["best"]["code"]) == (0, [], ""), result.err
    assert "No proven gain: the loop waits only" in result.err
    assert not (shell.folder / "checkpoint").exists()


def test_no_cache_rules_it_out(shell):
    save_image(shell.folder / "my photos/0.jpg", size=(640, 480))
    report = shell.loadprof("tune", "my photos", "--no-cache", "--seconds", 15, "-b", 8).report
    assert {"name": "cached", "status": "skipped", "reason": "--no-cache rules it out."} in report["skipped"]
    assert not any("cached" in row["code"] for row in report["trials"])


def test_a_command_without_a_loader_is_explained(shell):
    result = shell.loadprof("tune", "--", sys.executable, "-c", "pass")
    assert (result.status, "never trained on a torch DataLoader" in result.err) == (1, True)


class Notes(list):
    write = list.extend

    @property
    def reasons(self):
        return " ".join(event.reason for event in self if isinstance(event, Passed))


def observed(dataset, workers=0):
    notes = Notes()
    subject = Subject(DataLoader(dataset, 8, num_workers=workers), "loader", None, None, False)
    bench = Bench(subject, time.monotonic() + 200, 0, notes, Status(silent=True))
    bench.trial_s = 0.3
    left_out = dict(entry for entry in candidates(bench.observe()) if isinstance(entry, tuple))
    return bench, notes, left_out


@pytest.mark.parametrize(
    ("make", "workers_because", "threads_because"),
    [
        (tunable.OneFile, "would share dataset.file", "would share dataset.file"),
        (tunable.OwnGenerator, "repeat the draws of dataset.dice", None),
        (tunable.Reseeding, None, "seeds a global generator"),
        (tunable.Remote, None, None),
        (lambda: tunable.Stream(40, is_split=False), "80 samples, not 40", None),
        (lambda: tunable.Stream(10**6, is_split=False), "repeat the whole stream", None),
        (lambda: tunable.Stream(10**6, is_split=True), None, None),
    ],
)
def test_what_would_corrupt_or_repeat_data_is_not_tried(make, workers_because, threads_because, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench, notes, left_out = observed(make())
    assert bench.prepare((workers_fix(2),)) == (workers_because is None), notes.reasons
    assert (workers_because or "") in notes.reasons
    assert ("concurrent_reads" in left_out) == bool(threads_because)
    assert (threads_because or "") in left_out.get("concurrent_reads", "")


def test_a_fix_that_changes_values_is_caught():
    bench, notes, _ = observed(tunable.Rescaled())
    assert not bench.prepare((Fix("whole_batches", ""),))
    assert "other values in batch" in notes.reasons


def test_a_cache_is_tried_at_the_whole_datasets_hit_rate(tmp_path, monkeypatch):
    from torchvision.datasets import ImageFolder

    for number in range(400):
        path = save_image(tmp_path / f"a/{number}.jpg", size=(200, 100))
        path.write_bytes(path.read_bytes()[:-2] + str(number).encode() + b"\xff\xd9")
    loader = DataLoader(ImageFolder(tmp_path, lambda image: image.getpixel((0, 0))), 8, shuffle=True)
    monkeypatch.setattr("loadprof.experiments.tune.filling._FILLING_S", 0)
    timer = Timer(Subject(loader, "", None, None, False), time.monotonic() + 100)
    ready = filled((Fix("cached", ""),), timer, budget_bytes=6e6)
    decodes = []
    monkeypatch.setattr(jpeg, "decode", lambda *args, real=jpeg.decode: decodes.append(1) or real(*args))
    for _, draw in zip(range(80), ready.indices(), strict=False):
        ready.loader.dataset.__getitems__(draw)
    assert (len(ready.window), ready.variant[0].value) == (8, "budget_mb=6")
    assert len(decodes) / 640 == pytest.approx(1 - 6 / 24.4, abs=0.02)


def report_on(ratios, phase="confirming"):
    stream = Stream()
    for number, changes in enumerate([[], ["a"]]):
        stream.events[TunedVariant].append(TunedVariant(number, changes, "", [], True, False, True, 0, 0, 0, False, 0))
    for number, ratio in enumerate(ratios):
        stream.events[TuneTrial] += [
            TuneTrial(0, phase, number, 100, None),
            TuneTrial(1, phase, number, 100 * ratio, None),
        ]
    return summarise_tuning(Recording([""], [stream]))


def test_noise_alone_is_seldom_proof():
    dice = random.Random(0)
    wins = [bool(report_on([math.exp(dice.gauss(0, 0.08)) for _ in range(6)]).best.changes) for _ in range(1000)]
    assert sum(wins) < 15


@given(st.floats(1.2, 50))
def test_proof_takes_two_new_rounds(ratio):
    assert report_on([ratio] * 2).best.ratio == pytest.approx(ratio)
    assert report_on([ratio]).best.changes == report_on([ratio] * 9, "screening").best.changes == []


@pytest.mark.parametrize(
    ("line", "is_found"),
    [
        ("data.scale = epoch", True),
        ("random.shuffle(data.rows)", True),
        ("data.rows[0] = epoch", True),
        ("data.advance()", True),
        ("SIZE += 1", True),
        ("total = data.scale + len(data.rows)", False),
    ],
)
def test_a_dataset_that_is_changed_between_epochs_is_noticed(shell, line, is_found):
    (shell.folder / "job.py").write_text(
        "import random\nfrom loadprof.experiments.tune.mutation import changed_at\nSIZE = 1\n"
        "class Data:\n"
        "    def __init__(self): self.scale, self.rows = 1, [1]\n"
        "    def advance(self): self.scale += SIZE\n"
        "data = Data()\ndata.scale = 2\nprint(changed_at(data))\n"
        f"for epoch in range(2):\n    {line}\n"
    )
    assert shell.run(sys.executable, "job.py").out == ("job.py:11\n" if is_found else "None\n")


@pytest.mark.parametrize("verb", ["run", "tune"])
def test_a_loader_without_batches_is_explained(shell, verb):
    (shell.folder / "few.py").write_text(
        "import torch\nloader = torch.utils.data.DataLoader(range(4), 8, drop_last=True)\n"
    )
    result = shell.loadprof(verb, "few.py:loader")
    assert (result.status, "smaller than a batch with drop_last" in result.err) == (1, True), result.err


def test_a_remedied_loader_keeps_its_name_in_a_report(shell):
    (shell.folder / "job.py").write_text(
        "import torch\nfrom loadprof import remedies\nloader = torch.utils.data.DataLoader(range(40), 8)\n"
        "loader = remedies.concurrent_reads(remedies.fast_images(loader), 2)\nlist(loader)\n"
    )
    loader = shell.loadprof("run", "--", sys.executable, "job.py").loader
    assert (loader["name"], loader["dataset"]) == ("job.py:3", "range")
