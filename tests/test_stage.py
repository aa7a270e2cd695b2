"""`stage`."""

import json
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from conftest import LOADPROF


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def fingerprint(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def source(shell):
    folder = shell.folder / "données 2"
    files = {
        "a/one.JPEG": b"1" * 5000,
        "a/deep/two": b"",
        ".hidden": b"h",
        "big.tar": os.urandom(3_000_000),
        "b/line\nend": b"n",
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / "empty").mkdir()
    before = fingerprint(folder)
    yield folder
    assert {path: times for path, times in fingerprint(folder).items() if path in before and path.is_file()} == {
        path: times for path, times in before.items() if path.is_file()
    }


def stage(shell, *arguments, **options):
    result = shell.loadprof("stage", *arguments, "--json", "-", **options)
    return result, json.loads(result.out or "{}")


def test_it_copies_everything_once(shell, source):
    _, first = stage(shell, source, "fast/copy")
    assert contents(shell.folder / "fast/copy") == contents(source)
    (shell.folder / "fast/copy/.hidden").unlink()
    _, second = stage(shell, source, "fast/copy")
    assert [(done["copied_files"], done["skipped_files"]) for done in (first, second)] == [(5, 0), (1, 4)]


def test_a_different_file_is_replaced_only_when_asked(shell, source):
    target = shutil.copytree(source, shell.folder / "copy", copy_function=shutil.copyfile)
    (target / "a/one.JPEG").write_bytes(b"2" * 5000)
    (target / "big.tar").unlink()
    before = contents(target)
    refused, _ = stage(shell, source, target)
    assert (refused.status, "one.JPEG" in refused.err, "--overwrite" in refused.err, contents(target)) == (
        1,
        True,
        True,
        before,
    )
    assert stage(shell, source, target, "--overwrite")[1]["copied_files"] == 2
    assert contents(target) == contents(source)


def test_links_are_copied_as_data_and_loops_passed_over(shell, source):
    for name, to in {"alias": "a", "a/up": "..", "dangling": "nowhere", "itself": "itself", "file": ".hidden"}.items():
        (source / name).symlink_to(to)
    os.mkfifo(source / "pipe")
    result, done = stage(shell, source, "copy")
    assert (result.status, done["copied_files"], done["passed_over"]) == (0, 8, 5), result.err
    assert not any(path.is_symlink() for path in (shell.folder / "copy").rglob("*"))


@pytest.mark.parametrize("target", ["données 2", "données 2/a/new", "link/new", "trap"])
def test_nothing_is_written_into_the_source(shell, source, target):
    (shell.folder / "link").symlink_to(source)
    (shell.folder / "trap").mkdir()
    (shell.folder / "trap/a").symlink_to(source / "b")
    before = fingerprint(source)
    result, _ = stage(shell, source, target, "--overwrite")
    assert (result.status > 0, "never written to" in result.err, fingerprint(source)) == (True, True, before)


def test_nothing_is_written_through_a_link_out_of_the_target(shell, source):
    for name in ("copy", "other"):
        (shell.folder / name).mkdir()
    (shell.folder / "copy/a").symlink_to("../other")
    assert (stage(shell, source, "copy")[0].status, contents(shell.folder / "other")) == (1, {})


def test_free_space_is_checked_first(shell, source):
    with (source / "sparse").open("wb") as sparse:
        sparse.truncate(2 * shutil.disk_usage(source).free)
    result, _ = stage(shell, source, "copy")
    assert (result.status, "Nothing was copied" in result.err, (shell.folder / "copy").exists()) == (1, True, False)


def test_a_failed_write_leaves_no_half_file(shell, source):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    result, _ = stage(shell, source, "copy", preexec_fn=limit)
    assert (result.status, "big.tar" in result.err, (shell.folder / "copy/big.tar").exists()) == (1, True, False)
    assert stage(shell, source, "copy")[0].status == 0
    assert contents(shell.folder / "copy") == contents(source)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_it_resumes_after_a_kill(shell, source, number):
    for name in range(3000):
        (source / f"b/{name}").write_bytes(bytes([name % 256]) * 30_000)
    whole, target = contents(source), shell.folder / "copy"
    process = shell.start(*LOADPROF, "stage", source, target)
    while not list(target.glob("b/[0-9]*")):
        time.sleep(0.001)
    os.killpg(process.pid, number)
    assert "Traceback" not in shell.finish(process).err
    assert all(whole[name] == data for name, data in contents(target).items() if "loadprof-draft" not in name)
    assert stage(shell, source, target)[1]["skipped_files"] > 0
    assert contents(target) == whole


def test_two_at_once_do_not_get_in_each_others_way(shell, source):
    processes = [shell.start(*LOADPROF, "stage", source, "copy", "--json", "-") for _ in range(2)]
    assert sorted(json.loads(shell.finish(process).out)["copied_files"] for process in processes) == [0, 5]
    assert contents(shell.folder / "copy") == contents(source)
