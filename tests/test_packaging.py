"""An installed copy runs the main job away from the checkout, also in an interpreter that lacks it."""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from conftest import save_image

PROJECT = Path(__file__).parent.parent


def environment_with_our_libraries(folder):
    """They are borrowed through a path file, which does not bring in our own editable install."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_it_installs_and_runs(shell, form):
    source = shell.folder / "source"
    shutil.copytree(PROJECT / "loadprof", source / "loadprof", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "README.md", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    if form == "wheel":
        assert shell.run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source).status == 0
        (requirement,) = source.glob("dist/*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            assert shell.run(*git, *step).status == 0
        requirement = f"git+{source.as_uri()}"
    python = environment_with_our_libraries(shell.folder / "env")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    installed = shell.run(python, "-m", "pip", "install", *options, requirement)
    assert installed.status == 0, installed.err
    shutil.rmtree(source)
    assert "/env/" in shell.run(python, "-c", "import loadprof; print(loadprof.__file__)").out
    save_image(shell.folder / "photos/a.jpg")
    result = shell.run(python.with_name("loadprof"), "run", "photos", "--batches", "4")
    assert result.loader["samples"] == 256
    assert "Plotly.react" in (result.run / "report.html").read_text()


def test_the_command_may_use_an_interpreter_without_loadprof(shell):
    python = environment_with_our_libraries(shell.folder / "env")
    assert "ModuleNotFoundError" in shell.run(python, "-c", "import loadprof").err
    script = "import torch; list(torch.utils.data.DataLoader(range(9), num_workers=1, multiprocessing_context='spawn'))"
    assert shell.loadprof("run", "--", python, "-c", script).loader["detailed_samples"] > 0
