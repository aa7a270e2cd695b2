"""Each planted cause of a wait is named, with the user's own line."""

import functools
import os

import pytest
from conftest import line_of

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


@pytest.fixture(scope="module")
def run(module_shell):
    return functools.cache(lambda group: module_shell.job("slow.py", group))


def warnings_for(result, dataset):
    name = result.by_dataset[dataset]["name"]
    return [found for found in result.report["findings"] if found["loader"] == name and found["severity"] != "info"]


@pytest.mark.parametrize(
    ("group", "dataset", "finding", "line"),
    [
        ("code", "Text", "hot-line", "# rebuilt per call"),
        ("code", "Lists", "hot-line", "# through lists"),
        ("code", "Base", "hot-line", "# picks slowly"),
        ("code", "Blurred", "slow-transform", "# before the crop"),
        ("rows", "TensorDataset", "per-sample-overhead", "# built here"),
        ("input", "Remote", "slow-storage", "# over the network"),
        ("input", "Photos", "wasted-decode", "# far too large"),
        ("input", "Chunks", "wasted-decode", "# whole chunks"),
        ("transfer", "Boxes", "many-tensors", "abcdefgh"),
        ("transfer", "Views", "large-transfer", "# a view"),
        ("stalls", "Garbage", "gc-pauses", "# the collector walks these"),
        ("restarts", "Short", "worker-restarts", "# built here"),
        ("accumulates", "Distant", "shallow-prefetch", "# too few ahead"),
        pytest.param("none", "Busy", "no-workers", "# built here", marks=needs_two_cpus),
    ],
)
def test_the_cause_and_its_line_come_first(run, group, dataset, finding, line):
    first = warnings_for(run(group), dataset)[0]
    assert (first["id"], first["location"]["line"]) == (finding, line_of("slow.py", line))
    assert first["location"]["file"].endswith("slow.py")


def test_evidence_is_what_was_there(run):
    def evidence(group, dataset):
        return warnings_for(run(group), dataset)[0]["evidence"]

    assert evidence("code", "Blurred")["input"] == "3x128x128 float32"
    assert evidence("rows", "TensorDataset")["calls_per_batch"] == 1000
    assert (evidence("input", "Remote")["storage"], evidence("input", "Remote")["limit"]) == ("127.0.0.1", "latency")
    photos = evidence("input", "Photos")
    assert (photos["decoded_values_per_sample"], photos["returned_values_per_sample"]) == (800 * 600 * 3, 32 * 32 * 3)
    assert evidence("input", "Chunks")["chunks"] == "320x500"
    assert evidence("transfer", "Boxes")["storages_per_batch"] == 64
    (field,) = evidence("transfer", "Views")["fields"]
    assert (field["field"], field["bytes"], field["bytes_sent"]) == ("batch.frames", 64, 20_000_000)
    assert evidence("restarts", "Short")["init_s"] >= 0.3


def test_the_suggested_prefetch_ends_the_wait_of_gradient_accumulation(run):
    before, after = run("accumulates"), run("accumulates with room")
    assert "Set prefetch_factor=8." in before.err
    assert "Next: loadprof run --prefetch 8 -- " in before.err
    assert (before.loader["bottleneck"], after.loader["bottleneck"], after.report["findings"]) == ("read", "none", [])


def test_a_request_leaves_only_its_host_in_the_recording(run):
    assert not any("hush" in path.read_text() for path in run("input").run.rglob("*.json*"))


def test_rare_huge_samples_are_listed_and_their_line_is_not_blamed(run):
    (only,) = warnings_for(run("stalls"), "Uneven")
    assert (only["id"], sorted(only["evidence"]["indices"])) == ("slow-samples", [100, 333, 520, 601])
    assert only["location"]["line"] == line_of("slow.py", "# only for the huge ones")


@needs_two_cpus
def test_workers_pinned_to_one_core(run):
    first = warnings_for(run("pinned"), "Busy")[0]
    assert (first["id"], first["evidence"]["affinity_cpus"]) == ("cpu-contention", 1)
    assert first["max_speedup"] > 1.4  # A second CPU about doubles it.


def test_a_spawned_workers_start_goes_on_imports(run):
    evidence = warnings_for(run("spawned"), "Short")[0]["evidence"]
    assert evidence["import_s"] > 5 * (evidence["unpickle_s"] + evidence["init_s"]) > 0


@pytest.mark.parametrize("group", ["code", "input", "transfer", "stalls", "restarts"])
def test_no_gain_exceeds_the_wait_and_each_has_a_fix(run, group):
    loaders = {loader["name"]: loader for loader in run(group).report["loaders"]}
    gains = [found for found in run(group).report["findings"] if found["lost_s"]]
    assert gains
    for found in gains:
        assert found["lost_s"] <= loaders[found["loader"]]["lost_s"] * 1.000001
        assert 1 < found["max_speedup"] <= loaders[found["loader"]]["max_speedup"] * 1.000001
        assert found["fix"]


def test_a_slow_line_that_nobody_waits_for_is_all_clear(run):
    assert (run("healthy").report["findings"], "All clear" in run("healthy").err) == ([], True)


def test_the_screen_shows_the_line_and_the_fix(run):
    assert f"warning worker-restarts at slow.py:{line_of('slow.py', '# built here')}: " in run("restarts").err
    assert "  Fix: Set persistent_workers=True" in run("restarts").err


@pytest.mark.parametrize(
    ("gates", "status"),
    [(["worker-restarts"], 3), (["Warning"], 3), (["info"], 3), (["error", "hang"], 0), (["hang,worker-restarts"], 3)],
)
def test_fail_on_gates_a_saved_run(run, module_shell, gates, status):
    options = [word for gate in gates for word in ("--fail-on", gate)]
    assert module_shell.loadprof("report", run("restarts").run, *options).status == status


def test_fail_on_gates_a_command_and_refuses_a_misspelt_id(shell):
    assert shell.job("slow.py", "restarts", before=["--fail-on", "worker-restarts"]).status == 3
    assert shell.job("trainer.py", "exception", before=["--fail-on", "info"]).status == 1
    misspelt = shell.loadprof("run", "--fail-on", "hotline")
    assert (misspelt.status, "hot-line" in misspelt.err) == (2, True)
