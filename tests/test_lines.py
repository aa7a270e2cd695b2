"""`lines`, against known hit counts."""

import sys

import pytest
from conftest import JOBS, line_of

EVERY_START = [
    ("none", "fresh"),
    ("fork", "fresh"),
    ("fork", "persistent"),
    ("spawn", "fresh"),
    ("forkserver", "persistent"),
]


def hits(result, text):
    line = line_of("counted.py", text)
    return sum(
        row["hits"] for row in result.report["lines"] if (row["file"], row["line"]) == (str(JOBS / "counted.py"), line)
    )


def source(shell, name, *options):
    return shell.loadprof("lines", f"{JOBS / 'counted.py'}:{name}", *options)


@pytest.mark.parametrize(("method", "workers"), EVERY_START)
def test_hits_are_exact_across_workers_and_epochs(shell, method, workers):
    result = shell.job("counted.py", method, workers, verb="lines", before=["--batches", 10])
    assert (result.status, result.out) == (0, ""), result.err
    assert "loadprof: stopping the command" in result.err
    expected = {
        "three per sample": 120,
        "the hot line": 40,
        "each step": 120,
        "in forward": 39,
        "once in forty": 1,
        "in the dataset": 40,
        "in collate": 10,
    }
    assert {text: hits(result, f"# {text}") for text in expected} == expected
    assert (result.report["window"]["samples"], result.report["notes"]) == (40, [])
    assert result.report["window"]["slowdown"] > 0


@pytest.fixture(scope="module")
def transforms(module_shell):
    return source(module_shell, "make_loader", "--target", "transforms", "--epochs", 2)


def test_the_line_that_does_the_work_comes_first_and_not_its_callers(transforms):
    first, *others = transforms.report["lines"]
    assert (first["line"], first["hits"], first["transform"]) == (line_of("counted.py", "# the hot line"), 80, "Blur")
    assert first["ms"] >= 80 * 4
    (caller,) = [row for row in others if row["line"] == line_of("counted.py", "# calls the helper")]
    assert caller["total_ms"] > first["ms"] > 5 * caller["ms"]
    assert hits(transforms, "# in the dataset") == hits(transforms, "# in collate") == 0


def test_the_screen_has_the_hot_source_and_folds_the_rest(transforms, module_shell):
    assert transforms.out.startswith(f"The hottest line is counted.py:{line_of('counted.py', '# the hot line')}")
    assert "def smooth(value):" in transforms.out
    assert "def rarely" not in transforms.out
    assert "colder function" in transforms.out
    assert module_shell.loadprof("report").out == transforms.out


def test_line_profiler_opens_the_file(transforms, module_shell):
    shown = module_shell.run(sys.executable, "-m", "line_profiler", transforms.run / "lines.lprof").out
    assert next(line for line in shown.splitlines() if "# three per sample" in line).split()[1] == "240"


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["dataset", "collate"], {"in the dataset": 40, "in collate": 10, "the hot line": 0}),
        (
            ["sampler", "counted:Blur"],
            {"in the sampler": 40, "calls the helper": 40, "the hot line": 40, "each step": 0},
        ),
    ],
)
def test_each_target_covers_its_own_functions(shell, targets, expected):
    result = source(shell, "make_loader", "--epochs", 1, *(f"--target={target}" for target in targets))
    assert {text: hits(result, f"# {text}") for text in expected} == expected


@pytest.mark.parametrize("name", ["stream", "pooled"])
def test_streams_and_thread_pools_are_counted(shell, name):
    result = source(shell, name, "--batches", 7, "-t", "counted.py:smooth")
    assert result.report["window"]["batches"] == 7
    # A stream also does the work for the short batches that it drops.
    assert hits(result, "# the hot line") in ({28} if name == "pooled" else range(28, 28 + 2 * 2 * 3 + 1, 2))


def test_many_small_calls_do_not_make_a_line_hot(shell):
    first, second, *_ = source(shell, "Chatty", "-b", 4, "-j", 1, "--batches", 4).report["lines"]
    assert (first["line"], first["is_rough"], second["is_rough"]) == (
        line_of("counted.py", "# slower, but"),
        False,
        True,
    )


def test_lazy_decoding_is_called_by_its_name(shell):
    result = source(shell, "Photographs", "-t", "transforms", "-b", 4, "--batches", 6)
    (lazy,) = result.report["lazy_decoding"]
    assert (lazy["transform"], lazy["share_of_transform"] > 0.5) == ("CenterCrop", True)
    assert "really lazy decoding" in result.out
    assert "img.crop(" in result.report["lines"][0]["source"]
    assert result.report["lines"][0]["called_from"]["line"] == line_of("counted.py", "Image.open(")
    assert hits(result, "# a lambda") == 24


def test_decode_goes_down_to_the_decoder(shell):
    result = source(shell, "Photographs", "-t", "decode", "-b", 4, "--batches", 6)
    assert "decoder.decode(" in result.report["lines"][0]["source"]


def test_a_target_that_matches_nothing_lists_what_would(shell):
    result = source(shell, "make_loader", "-t", "counted:smoth", "--batches", 2)
    assert (result.status, result.run) == (1, None)
    assert "counted:smoth matched no" in result.err
    assert "counted:smooth" in result.err
    misspelt = shell.loadprof("lines", "-t", "transform")
    assert (misspelt.status, "transforms, dataset" in misspelt.err) == (2, True)


def test_a_job_that_ends_first_keeps_its_persistent_workers_lines(shell):
    result = shell.job("counted.py", "fork", "persistent", "short", verb="lines", before=["--warm-up", 2])
    assert (result.status, result.out, hits(result, "# the hot line")) == (0, "ended by itself\n", 32)


def test_a_job_that_ends_in_the_warm_up_is_told_what_to_do(shell):
    result = shell.job("counted.py", "none", "fresh", "short", verb="lines")
    assert (result.status, "--warm-up 0" in result.err) == (1, True)


def test_ranks_stop_together(shell):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    result = shell.loadprof("lines", "--", *launcher, JOBS / "counted.py", "fork", "persistent", "distributed")
    assert (result.status, result.out, hits(result, "# the hot line")) == (0, "", 2 * 16 * 4), result.err


def test_one_loader_can_be_picked(shell):
    result = shell.job("pipelines.py", 0, verb="lines", before=["--loader", "Albumentations", "-t", "transforms"])
    assert len(result.report["window"]["loaders"]) == 1
    assert {"HorizontalFlip", "Blur"} <= {row["transform"] for row in result.report["lines"]}
    assert not any("torchvision" in row["file"] for row in result.report["lines"])


def test_the_users_error_is_theirs_alone(shell):
    result = shell.job("trainer.py", "bad-transform", verb="lines", before=["--warm-up", 0])
    assert (result.status, "KeyError: 'no such label'" in result.err) == (1, True)
    if sys.version_info >= (3, 11):  # 3.10 keeps the outermost frame of a bare `raise`.
        assert "loadprof/pro" not in result.err


def test_it_works_as_typed_on_the_sample(shell):
    result = shell.loadprof("lines", "--target", "transforms")
    (resize,) = [row for row in result.report["lines"][:5] if "img.resize(" in row["source"]]
    samples = result.report["window"]["samples"]
    assert resize["transform"] == "RandomResizedCrop"
    assert 0.99 * samples <= resize["hits"] <= samples  # A crop that has the right size by chance is not resized.
