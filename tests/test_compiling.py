"""torch's own tools work as they do without loadprof."""

import sys

import pytest
from conftest import JOBS, operations


@pytest.mark.parametrize(
    ("what", "workers"), [("model", 1), ("thread", 0), ("loop", 0), ("transform", 0), ("transform", 1)]
)
def test_torch_compile_makes_the_same_graphs(shell, what, workers):
    plain = shell.run(sys.executable, JOBS / "compiled.py", what, workers)
    probed = shell.job("compiled.py", what, workers)
    assert (probed.status, probed.out, probed.loader["samples"]) == (0, plain.out, 320), probed.err
    assert probed.report["notes"] == []
    if what == "transform":
        assert {"compiled Sequential", "shift", "time.sleep"} <= operations(probed.loader).keys()


def test_the_jobs_own_profiler_sees_the_same_operators(shell):
    script = """if True:
        import torch
        rows = torch.utils.data.TensorDataset(torch.ones(64, 4))
        schedule = torch.profiler.schedule(wait=1, warmup=1, active=10, repeat=1)
        with torch.profiler.profile(schedule=schedule, with_stack=True) as profiler:
            for (batch,) in torch.utils.data.DataLoader(rows, 4):
                batch.mm(batch)
                profiler.step()
        print(sorted((row.key, row.count) for row in profiler.key_averages() if row.key == "aten::mm"))"""
    result = shell.loadprof("run", "--", sys.executable, "-c", script)
    assert (result.status, result.out, result.loader["samples"]) == (0, "[('aten::mm', 10)]\n", 64), result.err
