"""The real frameworks, unedited: names, counts, a planted slow step, and the same losses."""

import sys
from pathlib import Path

import pytest
from conftest import JOBS, line_of, save_image

# The job and its arguments; the samples; the bottleneck; the finding, and the comment on its line.
CASES = [
    ("lightning", ["slow"], 648, "dataset", "hot-line", "# planted"),
    ("trainer", ["map"], 320, "collate", "hot-line", "# planted in the collator"),
    ("trainer", ["stream"], 320, "dataset", "hot-line", "# planted in the stream"),
    ("timm", [], 320, "augment", "slow-transform", "# planted"),
    ("timm", ["multi"], 320, "augment", "slow-transform", "# planted"),
    ("webdataset", [], 320, "augment", "slow-transform", "# planted"),
    ("webdataset", ["batched"], 320, "augment", "slow-transform", "# planted"),
    ("torchdata", [0], 406, "dataset", "hot-line", "# planted"),
    ("torchdata", [2], 406, "dataset", "hot-line", "# planted"),
    ("torchdata", [2, "persistent"], 406, "dataset", "hot-line", "# planted"),
    ("monai", ["plain"], 62, "augment", "slow-transform", "# planted"),
    ("monai", ["buffered"], 62, "augment", "slow-transform", "# planted"),
    ("monai", ["threads"], 62, "augment", "slow-transform", "# planted"),
    ("albumentations", [], 320, "augment", "slow-transform", "# planted"),
]


def job_of(framework):
    return f"frameworks/with_{framework}.py"


def name_of(framework, comment):
    return f"with_{framework}.py:{line_of(job_of(framework), comment)}"


def losses(result):
    return [line for line in result.out.splitlines() if line.startswith("loss ")]


@pytest.mark.parametrize(
    ("framework", "arguments", "samples", "stage", "finding", "comment"),
    CASES,
    ids=[" ".join(map(str, [case[0], *case[1]])) for case in CASES],
)
def test_the_planted_step_is_named_and_the_losses_stay(shell, framework, arguments, samples, stage, finding, comment):
    for number in range(160):
        save_image(shell.folder / f"photos/{number % 2}/{number}.jpg", size=(96 + number % 9, 64))
    plain = shell.run(sys.executable, JOBS / job_of(framework), *arguments)
    result = shell.job(job_of(framework), *arguments)
    assert (result.status, result.report["notes"]) == (0, []), result.err
    assert losses(result) == losses(plain) != []
    loader = next(one for one in result.report["loaders"] if one["name"] == name_of(framework, "# training"))
    assert (loader["samples"], loader["bottleneck"]) == (samples, stage), result.err
    lines = {(one["id"], one["location"]["line"]) for one in result.report["findings"] if one["location"]}
    assert (finding, line_of(job_of(framework), comment)) in lines, result.err
    assert not [one for one in result.report["findings"] if one["severity"] == "error"], result.err
    if framework == "trainer":
        (evaluation,) = (one for one in result.report["loaders"] if one is not loader and one["role"] == "validation")
        assert (evaluation["name"], evaluation["samples"]) == (f"{loader['name']} (validation)", 32)


@pytest.mark.parametrize("ranks", [1, 2])
def test_lightnings_loaders_are_told_apart(shell, ranks):
    result = shell.job(job_of("lightning"), *["ddp"] * (ranks == 2))
    training, validation = name_of("lightning", "# training"), name_of("lightning", "# validation")
    own = {one["name"]: one for one in result.report["loaders"] if one["rank"] == ranks - 1}
    assert {name: (one["role"], one["samples"]) for name, one in own.items()} == {
        training: ("training", 648 // ranks),
        validation: ("validation", 160 // ranks),
        f"{validation} (sanity check)": ("sanity check", 8),
    }
    # Validation and checkpoints take as long as all the steps.
    assert own[training]["bottleneck"] == "none", result.err
    assert ", for training: " in shell.loadprof("report", "--loader", "training").out


def test_accelerate_launch_names_the_users_loader_and_the_slow_rank(shell):
    launcher = [Path(sys.executable).with_name("accelerate"), "launch", "--cpu"]
    one = shell.loadprof("run", "--", *launcher, JOBS / job_of("accelerate"))
    assert (one.loader["name"], one.loader["samples"]) == (name_of("accelerate", "# training"), 320), one.err
    # Its launcher for several processes, which is otherwise for GPUs. The script asks for the CPU, and so for gloo.
    launcher[-1:] = ["--multi_gpu", "--num_processes", 2, "--main_process_port", 0]
    command = [*launcher, JOBS / job_of("accelerate")]
    plain, result = shell.run(*command), shell.loadprof("run", "--", *command)
    assert losses(result) == losses(plain) != [], result.err
    assert [(row["rank"], row["batches"]) for row in result.report["job"]["by_rank"]] == [(0, 20), (1, 20)]
    assert (result.report["findings"][0]["id"], result.report["findings"][0]["rank"]) == ("slow-rank", 1)
