import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
parametrize_notebooks = pytest.mark.parametrize(
    "path", sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")), ids=lambda path: path.stem
)


@pytest.mark.slow
@parametrize_notebooks
def test_notebook_runs_without_warnings(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any("application/vnd.holoviews_exec.v0+json" in output.get("data", {}) for output in outputs)


@parametrize_notebooks
def test_notebook_has_no_stored_outputs_and_valid_links(path):
    for cell in nbformat.read(path, as_version=4).cells:
        assert not cell.get("outputs")
        for target in re.findall(r"\]\((.+?)\)", cell.source) if cell.cell_type == "markdown" else []:
            assert (NOTEBOOK_DIRECTORY / target).exists()
