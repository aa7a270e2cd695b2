"""A job gives the same batches, random state and exit status with and without loadprof."""

import sys

import pytest
from conftest import JOBS, operations


@pytest.mark.parametrize(
    ("method", "workers"),
    [
        ("none", "fresh"),
        ("fork", "fresh"),
        ("fork", "persistent"),
        ("spawn", "persistent"),
        ("forkserver", "persistent"),
    ],
)
def test_every_style_is_unchanged_and_fully_counted(shell, method, workers):
    plain = shell.run(sys.executable, JOBS / "styles.py", method, workers)
    probed = shell.job("styles.py", method, workers)
    assert plain.status == 7, plain.err
    assert (probed.status, probed.out) == (7, plain.out)
    styles = {"Mapped": "map", "Batched": "batched map", "Streamed": "iterable"}
    assert {name: loader["style"] for name, loader in probed.by_dataset.items()} == styles
    for loader in probed.report["loaders"]:
        assert (loader["samples"], loader["epochs"]) == (100, 2)
        assert loader["start_method"] == (None if method == "none" else method)
        assert operations(loader)["RandomResizedCrop"]["calls_per_sample"] == 1
        lives = [len(process["pids"]) for process in loader["processes"][1:]]
        assert lives == ([] if method == "none" else [1, 1] if workers == "persistent" else [2, 2])
    assert probed.report["notes"] == []


def test_a_traceback_from_a_hooked_transform_is_the_users_alone(shell):
    plain = shell.run(sys.executable, JOBS / "trainer.py", "bad-transform")
    probed = shell.job("trainer.py", "bad-transform")
    assert probed.status == plain.status == 1
    assert "KeyError: 'no such label'" in probed.err
    # Python 3.10 keeps the outermost frame of a bare `raise`.
    if sys.version_info >= (3, 11):
        assert probed.err.startswith(plain.err)


def test_input_and_output_pass_through_and_an_existing_sitecustomize_still_runs(shell):
    (shell.folder / "site").mkdir()
    (shell.folder / "site/sitecustomize.py").write_text("import os; os.environ['MARK'] = 'theirs'")
    script = """if True:
        import os, sys, torch
        list(torch.utils.data.DataLoader(range(8)))
        print(os.environ["MARK"], sys.stdin.read().upper(), end="")"""
    result = shell.loadprof("run", "--", sys.executable, "-c", script, env={"PYTHONPATH": "site"}, text="abc")
    assert (result.status, result.out) == (0, "theirs ABC")
    assert result.loader["samples"] == 8


def test_the_probe_loads_nothing_before_torch_does(shell):
    script = "import sys; print(sorted(set(sys.modules) - {'sitecustomize'}))"
    assert shell.loadprof("run", "--", sys.executable, "-c", script).out == shell.run(sys.executable, "-c", script).out


def test_a_fault_in_the_probe_turns_that_part_off_with_one_message(shell):
    script = """if True:
        import torch, loadprof.probe.detail
        loadprof.probe.detail.discover = None
        class Slow(list):
            def __getitem__(self, index):
                return sum(range(100_000)) and index
        print(sum(int(batch) for batch in torch.utils.data.DataLoader(Slow(range(20)))))"""
    result = shell.loadprof("run", "--", sys.executable, "-c", script)
    assert (result.status, result.out) == (0, "190\n")
    assert result.err.count("loadprof: timing transforms and decoders failed") == 1
    assert (result.loader["samples"], result.loader["bottleneck"]) == (20, None)


def test_an_unknown_torch_is_left_alone_loudly(shell):
    package = shell.folder / "torch/utils/data"
    package.mkdir(parents=True)
    (shell.folder / "torch/__init__.py").write_text("__version__ = '9.0'")
    (package / "dataloader.py").write_text("class DataLoader: pass")
    result = shell.loadprof("run", "--", sys.executable, "-c", "import torch.utils.data.dataloader; print('ran')")
    assert result.out == "ran\n"
    assert "torch 9.0 has a DataLoader that this loadprof does not know" in result.err
    assert "never iterated" not in result.err
