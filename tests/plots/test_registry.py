"""The table of figures, and the modules that a lookup imports."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd

import gpviz
from gpviz.plots import registry
from gpviz.plots.figure import Figure, define_figure
from tests.support import raises_code


def list_table_figures():
    return [(class_name, figure) for class_name, load in registry._FIGURE_TABLE.items() for figure in load()]


def test_table_lists_every_defined_figure_once_under_its_class():
    package_directory = Path(registry.__file__).parent
    module_paths = [
        path.relative_to(package_directory).with_suffix("") for path in package_directory.rglob("[a-z]*.py")
    ]
    modules = [import_module(".".join(("gpviz.plots", *path.parts))) for path in module_paths]
    defined_figures = {value for module in modules for value in vars(module).copy().values() if type(value) is Figure}
    entries = list_table_figures()
    assert defined_figures <= {figure for _, figure in entries}
    assert len({figure.name for _, figure in entries}) == len(entries)
    assert all(figure.result_type.__name__ == class_name for class_name, figure in entries)


def test_only_lesson_figures_are_reusable():
    assert all(figure.is_reusable == figure.name.startswith("lesson-") for _, figure in list_table_figures())


def test_lookup_imports_only_figures_of_requested_class():
    script = """
import sys
import gpviz
result = gpviz.pca(gpviz.simulate(n_lines=30, n_markers=60))
assert "holoviews" not in sys.modules
assert result.figures[0] == "pca"
assert not {"colorcet", "gpviz.plots.structure.diversity", "gpviz.plots.validation", "gpviz.lessons"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_external_class_has_only_its_registered_figures(monkeypatch):
    class PCA(gpviz.Result):
        """A user's class with the same name as one in the table."""

    result = PCA(table=pd.DataFrame({"value": [1]}))
    with raises_code("no_figure", gpviz.Unavailable):
        result.plot()
    monkeypatch.setattr(registry, "_external_figures", [])
    registry.register_figure(define_figure(PCA, "values", title="Values", method="")(lambda result: result.table))
    assert result.figures == ["values"]
    assert result.plot().data.equals(result.table)
