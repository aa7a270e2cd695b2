"""Sample counts, IPC sizes and loaders' identities."""

import pytest
import torch
from conftest import line_of


@pytest.fixture(scope="module")
def result(module_shell):
    result = module_shell.job("shapes.py")
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize(
    ("dataset", "batches", "samples"),
    [
        ("Ragged", 3, 6),
        ("WholeBatches", 3, 40),
        ("Prebatched", 4, 20),
        ("Unbatched", 40, 40),
        ("Dropped", 2, 8),
        ("Fast", 2000, 19_993),
        ("FastToTheEnd", 2001, 20_003),
        ("CutShort", 3, 12),
        ("Copied", 10, 40),
        ("Thread0", 10, 40),
        ("Thread1", 10, 40),
        *[("Unordered", 6, 40)] * (torch.__version__ >= "2.6"),
    ],
)
def test_samples_are_counted_exactly(result, dataset, batches, samples):
    loader = result.by_dataset[dataset]
    assert (loader["batches"], loader["samples"]) == (batches, samples)


@pytest.mark.parametrize(
    ("dataset", "storages", "shared", "piped"),
    [("TwoTensors", 2, 4 * 4000 + 4 * 8, 0), ("Numpy", 0, 0, 100_000), ("Views", 1, 200_000, 0)],
)
def test_ipc_counts_what_really_crosses(result, dataset, storages, shared, piped):
    ipc = result.by_dataset[dataset]["ipc"]
    assert (ipc["storages_per_batch"], ipc["shared_bytes_per_batch"]) == (storages, shared)
    assert piped < ipc["pipe_bytes_per_batch"] < piped + 2000
    assert ipc["worker_ms_per_batch"] > 0
    assert ipc["consumer_ms_per_batch"] > 0


def test_loaders_are_kept_apart_and_a_rebuilt_one_is_one(result):
    loaders = result.report["loaders"]
    assert len({loader["name"] for loader in loaders}) == len(loaders)
    assert [loader["samples"] for loader in loaders if loader["dataset"] == "Twins"] == [40, 40]
    assert [loader["epochs"] for loader in loaders if loader["dataset"] == "Rebuilt"] == [3]
    assert "NeverIterated" not in result.by_dataset


def test_names_point_at_the_users_line(result):
    assert result.by_dataset["Subclassed"]["name"] == f"shapes.py:{line_of('shapes.py', 'the subclassed line')}"
    helper = line_of("shapes.py", "return DataLoader(dataset, 4)")
    assert (
        result.by_dataset["Second"]["name"] == f"shapes.py:{helper} from shapes.py:{line_of('shapes.py', 'second = ')}"
    )


def test_one_batch_gives_no_verdict(result):
    assert result.by_dataset["Peeked"]["bottleneck"] is None


def test_a_loader_can_be_picked_by_name(result, module_shell):
    name = result.by_dataset["Subclassed"]["name"]
    assert module_shell.loadprof("report", "--loader", name).out.startswith(f"Loader {name} ")
    ambiguous = module_shell.loadprof("report", "--loader", "shapes")
    assert (ambiguous.status, "must pick one of" in ambiguous.err) == (2, True)
