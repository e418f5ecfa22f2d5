"""Every public function and result class is fully documented, and `docs/api.md` is current."""

import dataclasses
import doctest
import inspect
import re

import pytest

import gpviz
from docs.generate_api import (
    API_PATH,
    CHAPTERS,
    find_result_class,
    generate_reference,
    parse_docstring,
    parse_entries,
)

FUNCTIONS = [public for name in gpviz.__all__ if inspect.isfunction(public := getattr(gpviz, name))]
ANALYSES = [function for function in FUNCTIONS if find_result_class(function)]
RESULT_CLASSES = list(dict.fromkeys(map(find_result_class, ANALYSES)))
ARGUMENTS = {
    "compare_designs": {"methods": ["u", "r"], "sizes": [20], "realizations": 2},
    "cv": {"repeats": 1},
    "design": {"size": 20},
    "plan_matings": {"trait": "trait1", "n_parents": 6},
    "predict_crosses": {"trait": "trait1"},
    "report": {"repeats": 1},
    "shortlist": {"weights": {"trait1": 1}},
    "training_distances": {"sizes": [20], "realizations": 2},
}


def get_name(documented):
    return documented.__name__


def list_documented_names(documented, title):
    entries = parse_entries(parse_docstring(documented).get(title, ""))
    return {name.strip(" *") for names, _, description in entries if description for name in names.split(",")}


@pytest.fixture(scope="module")
def dataset():
    return gpviz.simulate(n_lines=80, n_markers=300, subpopulations=2, n_traits=2, environments=2, blocks=2)


def test_reference_is_current():
    assert API_PATH.read_text(encoding="utf-8") == generate_reference(), "run `python -m docs.generate_api`"


def test_reference_lists_every_public_name():
    assert sorted(" ".join(CHAPTERS.values()).split()) == sorted(gpviz.__all__)


@pytest.mark.parametrize("function", FUNCTIONS, ids=get_name)
def test_function_documents_every_parameter(function):
    assert list_documented_names(function, "Parameters") == set(inspect.signature(function).parameters)
    if inspect.signature(function).return_annotation is not None:
        assert parse_docstring(function).keys() & {"Returns", "Yields"}


@pytest.mark.parametrize("result_class", RESULT_CLASSES, ids=get_name)
def test_result_class_documents_every_field(result_class):
    inherited = {field.name for field in dataclasses.fields(gpviz.Result)} - {"table"}
    fields = {field.name for field in dataclasses.fields(result_class) if not field.name.startswith("_")}
    assert fields - inherited - list_documented_names(result_class, "Attributes") == set()


@pytest.mark.parametrize("function", ANALYSES, ids=get_name)
def test_result_documents_every_column(function, dataset):
    if function is gpviz.predict_hybrids:
        dataset = gpviz.simulate(n_lines=20, n_markers=100, subpopulations=2, hybrids=40)
    result = function(dataset, **ARGUMENTS.get(function.__name__, {}))
    documented = set(re.findall(r"`([^`]+)`", type(result).__doc__))
    data_dependent = re.compile("|".join([r"PC\d+", *dataset.traits, *dataset.groups.cat.categories]))
    assert [name for name in result.table if name not in documented and not data_dependent.search(name)] == []


@pytest.mark.parametrize("documented", [*FUNCTIONS, *RESULT_CLASSES, gpviz.Dataset, gpviz.InputError], ids=get_name)
def test_docstring_example_runs(documented, tmp_path, monkeypatch, restore_models, empty_cache):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(documented.__doc__, {"gpviz": gpviz}, documented.__name__, None, 0)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
