"""The decorators in a loader's workers, and `profile`, `record` and `span`."""

import json
import pickle
import sys
import time

import pytest
import torch
from conftest import JOBS

import loadprof


@pytest.mark.parametrize(
    ("method", "workers"),
    [("none", "fresh"), ("fork", "fresh"), ("fork", "persistent"), ("spawn", "persistent"), ("forkserver", "fresh")],
)
def test_decorators_give_one_result_in_the_parent(shell, method, workers):
    (shell.folder / "tmp").mkdir()
    result = shell.run(
        sys.executable, JOBS / "decorated.py", method, workers, env={"TMPDIR": str(shell.folder / "tmp")}
    )
    assert result.status == 0, result.err
    counts = {"timed": 49, "transform": 49, "calls": 49, "lines": 147, "operators": 49}
    assert json.loads(result.out) == {"total": 2784, "yields": 5 if method == "none" else 10, **counts}
    assert result.err.count("timed Stacked.__getitem__: 49 calls") == result.err.count("timed block: 49 calls") == 1
    assert "profile_torch" not in result.err
    assert not list(shell.folder.glob("tmp/loadprof*"))


def test_run_sees_through_the_decorators(shell):
    result = shell.job("decorated.py", "fork", "fresh")
    assert json.loads(result.out)["lines"] == 147
    assert "Double" in [operation["name"] for operation in result.by_dataset["Stacked"]["operations"]]


def test_torch_profilers_nest_and_give_way_to_the_users(capfd):
    def calls(profiler):
        return sum(row.calls for row in profiler.result.operators if row.name == "aten::cumsum")

    with loadprof.profile_torch(quiet=True) as outer:
        torch.ones(2).cumsum(0)
        with loadprof.profile_torch(quiet=True) as inner:
            torch.ones(2).cumsum(0)
        with torch.autograd.profiler.profile() as own:
            torch.ones(2).cumsum(0)
    assert (calls(outer), calls(inner)) == (2, 1)
    assert [event.name for event in own.function_events].count("aten::cumsum") == 1
    assert not torch.autograd._profiler_enabled()


@pytest.mark.parametrize("method", ["none", "fork", "spawn", "forkserver"])
def test_profile_and_record_report_as_run_does_and_leave_nothing_behind(shell, method):
    result = shell.run(sys.executable, JOBS / "recorded.py", method)
    assert (result.status, result.out) == (0, "checked\n"), result.err
    assert result.err.count("decode is the cause") == 2
    assert shell.loadprof("report", "kept").out in result.err


def test_a_decorated_module_still_compiles_traces_and_nests():
    class Net(torch.nn.Module):
        @loadprof.timed(quiet=True)
        def forward(self, value):
            return value + 1

    value = torch.ones(2)
    assert torch.compile(Net(), backend="eager", fullgraph=True)(value).tolist() == [2, 2]
    assert torch.fx.symbolic_trace(Net())(value).tolist() == [2, 2]
    timed = loadprof.timed(torch.nn.ReLU(), quiet=True)
    assert pickle.loads(pickle.dumps(torch.nn.Sequential(timed)))(value).tolist() == [1, 1]
    assert timed.profiler.result.calls == 1


def test_a_span_on_a_generator_covers_its_body(tmp_path):
    class Stream(torch.utils.data.IterableDataset):
        @loadprof.span("unpack", stage="decode")
        def __iter__(self):
            for number in range(40):
                yield time.sleep(0.005) or number

    (loader,) = loadprof.profile(lambda: torch.utils.data.DataLoader(Stream(), 2), 20, output=tmp_path / "run").loaders
    assert (loader.bottleneck, loader.operations[0].name) == ("decode", "unpack")


def test_record_inside_run_shares_its_recording(shell):
    script = """if True:
        import torch, loadprof
        with loadprof.record() as run:
            list(torch.utils.data.DataLoader(range(8)))
        list(torch.utils.data.DataLoader(range(5)))
        print(run.report.loaders[0].samples)"""
    result = shell.loadprof("run", "--", sys.executable, "-c", script)
    assert result.out == "8\n"
    assert sorted(loader["samples"] for loader in result.report["loaders"]) == [5, 8]


def test_an_empty_block_and_bad_arguments_are_explained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with loadprof.record() as run, pytest.raises(Exception, match="no report yet"):
        _ = run.report
    assert (run.report.loaders, list(tmp_path.glob("profiles/*"))) == ([], [])
    assert "no DataLoader gave a batch" in capsys.readouterr().err
    with pytest.raises(ValueError, match="batches"):
        loadprof.profile([1], batches=0)
    with pytest.raises(Exception, match="must be a DataLoader"):
        loadprof.profile(None)
    with pytest.raises(Exception, match="Give the DataLoader itself"):
        loadprof.profile(iter(torch.utils.data.DataLoader([1])))
