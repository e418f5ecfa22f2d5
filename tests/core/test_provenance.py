import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.provenance import FORMAT_VERSION, Provenance, record_provenance
from gpviz.metadata import PUBLIC_NAMES
from tests.support import build_dataset, raises_code


@record_provenance
def copy_dataset(data, value=None, *, size=3, **extra):
    return replace(data)


@pytest.fixture(scope="module")
def result():
    data = gpviz.apply_filters(gpviz.simulate(n_lines=30, n_markers=100, seed=2), min_maf=0.1)
    return gpviz.inspect(gpviz.subset(data, data.line_ids[:20]))


def test_metadata_matches_the_package_namespace():
    assert sorted(PUBLIC_NAMES) == sorted(gpviz.__all__)
    assert Provenance().gpviz_version == gpviz.__version__


def test_json_round_trip_reproduces_the_result(result):
    document = json.loads(result.history.to_json())
    assert (document["format_version"], document["gpviz_version"]) == (FORMAT_VERSION, gpviz.__version__)
    assert [call["name"] for call in document["calls"]] == ["simulate", "apply_filters", "subset", "inspect"]
    restored, namespace = Provenance.from_json(result.history.to_json()), {}
    assert restored == result.history
    exec(restored.render_script("result"), namespace)
    pd.testing.assert_frame_equal(namespace["result"].table, result.table)


@pytest.mark.parametrize(
    ("value", "expected_source"),
    [
        (np.int64(4), "4"),
        (-np.inf, "float('-inf')"),
        (np.nan, "float('nan')"),
        (Path("a.vcf"), "'a.vcf'"),
        ("'); print('", '''"'); print('"'''),
        (np.array(["a", "b"]), "['a', 'b']"),
        ({"a": (1, 2.5)}, "{'a': [1, 2.5]}"),
        ({1: True, (2, 3): None}, "{1: True, (2, 3): None}"),
        ({"$type": "float"}, "{'$type': 'float'}"),
        (pd.DataFrame({"a": [1]}), "value"),
    ],
)
def test_arguments_survive_json_and_render_as_source(value, expected_source):
    history = copy_dataset(build_dataset(np.eye(2)), value).history
    (call,) = Provenance.from_json(history.to_json())
    assert call == history[0]
    assert repr(call.settings["value"]) == expected_source
    assert call.render_statement("x").endswith(f"x = copy_dataset(data, value={expected_source})")


def test_settings_include_defaults_and_code_omits_them():
    data = copy_dataset(build_dataset(np.eye(2)), size=3, depth=1)
    assert data.history[-1].settings == {"value": None, "size": 3, "depth": 1}
    assert data.code.splitlines()[2:] == [
        "# `data` is your Dataset",
        f"from {__name__} import copy_dataset",
        "data = copy_dataset(data, depth=1)",
    ]


def test_the_version_of_the_writer_is_preserved(result):
    document = json.loads(result.history.to_json()) | {"gpviz_version": "0.0.1"}
    assert Provenance.from_json(json.dumps(document)).gpviz_version == "0.0.1"


def test_an_unknown_format_version_is_rejected():
    with raises_code("unsupported_provenance_version", format_version=FORMAT_VERSION + 1):
        Provenance.from_json(json.dumps({"format_version": FORMAT_VERSION + 1}))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("{", "document"),
        (b"\xff", "document"),
        ("[]", "document"),
        ('{"format_version": NaN}', "document"),
        ('{"format_version": true}', "format_version"),
        ('{"format_version": 1}', "gpviz_version"),
        ('{"format_version": 1, "gpviz_version": "1"}', "calls"),
        ('{"format_version": 1, "gpviz_version": "1", "calls": [{}]}', "calls[0]"),
    ],
)
def test_a_malformed_document_is_rejected(text, path):
    with raises_code("invalid_provenance", path=path):
        Provenance.from_json(text)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"module": "two words"}, "module"),
        ({"name": "f()"}, "name"),
        ({"takes_dataset": 1}, "takes_dataset"),
        ({"arguments": {"a b": 1}}, "arguments"),
        ({"arguments": {"a": [{"$type": "unknown"}]}}, "arguments.a"),
        ({"arguments": {"a": {"$type": "variable", "name": "f()", "class": "list"}}}, "arguments.a"),
        ({"arguments": {"a": {"$type": "mapping", "items": [[{}, 1]]}}}, "arguments.a"),
        ({"non_default_parameters": ["absent"]}, "non_default_parameters"),
        ({"positional_parameter": "seed"}, "positional_parameter"),
    ],
)
def test_a_malformed_call_is_rejected(result, changes, path):
    document = json.loads(result.history.to_json())
    document["calls"][0] |= changes
    with raises_code("invalid_provenance", path=f"calls[0].{path}"):
        Provenance.from_json(json.dumps(document))


@pytest.mark.parametrize("data", ["lines.vcf", None, pd.DataFrame()])
def test_analysis_rejects_data_that_is_not_a_dataset(data):
    with raises_code("not_a_dataset"):
        gpviz.cv(data)
    with raises_code("not_a_dataset"):
        gpviz.kinship(data=data)
