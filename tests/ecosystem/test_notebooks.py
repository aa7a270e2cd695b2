"""A real Jupyter kernel, with the dataset defined in a cell."""

import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

DATASET = """import torch, loadprof
from torch.utils.data import DataLoader, Dataset
class Rows(Dataset):
    def __len__(self):
        return 160
    def __getitem__(self, index):
        sorted(str(number) for number in range(40_000))  # <b>planted</b>
        return torch.ones(4) * index"""
LOADER = "loader = DataLoader(Rows(), 8, num_workers=2)"
LINES = """@loadprof.profile_lines(quiet=True)
def work():
    return sum(range(100_000))
work()
print(work.profiler)"""


def notebook_of(*cells):
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    notebook = notebook_of(
        DATASET,
        LOADER,
        "loadprof.profile(loader, batches=20)",
        "report = loadprof.profile(loader, batches=20)",
        "with loadprof.record() as run:\n    print(sum(len(batch) for batch in loader))",
        DATASET.replace("40_000", "50_000"),
        f"{LOADER}\nreport = loadprof.profile(loader, batches=20, quiet=True)",
        "print(*(vars(one.location) for one in report.findings if one.id == 'hot-line'))",
        LINES,
    )
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path_factory.mktemp("notebook")}}).execute()
    return [cell.outputs for cell in notebook.cells]


@pytest.mark.parametrize("cell", [2, 3, 4])
def test_each_report_shows_once_under_its_cell(outputs, cell):
    (page,) = (output.data["text/html"] for output in outputs[cell] if "data" in output)
    for text in ("the limit", "In[1]:7", "&lt;b&gt;planted", "In[5]:2" if cell == 4 else "Rows"):
        assert text in page
    assert "<script" not in page
    assert [output.text for output in outputs[cell] if "text" in output] == ["160\n"] * (cell == 4)


def test_a_class_that_is_defined_again_is_found_in_its_new_cell(outputs):
    assert outputs[6] == []
    assert outputs[7][0].text == "{'file': 'In[6]', 'line': 7}\n"


def test_the_decorator_shows_a_cells_source(outputs):
    assert "return sum(range(100_000))" in outputs[8][0].text
    assert "In[9]" in outputs[8][0].text


def test_lines_shows_a_cells_source(shell):
    nbformat.write(notebook_of(DATASET, LOADER, "for _ in loader:\n    pass"), shell.folder / "train.ipynb")
    jupyter = Path(sys.executable).with_name("jupyter-execute")
    result = shell.loadprof("lines", "--batches", 1000, "--", jupyter, "train.ipynb")
    hottest = result.report["lines"][0]
    assert (result.status, hottest["file"], hottest["line"]) == (0, "In[1]", 7), result.err
    assert "def __getitem__(self, index):" in result.err
