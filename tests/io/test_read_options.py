"""Validation and serialization of `ReadOptions`, and its agreement with the signature of `load`."""

import inspect
import json
import subprocess
import sys

import pytest

import gpviz
from gpviz.io.read_options import OPTION_SPECS, ReadOptions
from tests.support import raises_code


def test_every_option_is_a_keyword_of_load_that_defaults_to_none():
    parameters = inspect.signature(gpviz.load).parameters
    assert {name: parameters[name].default for name in OPTION_SPECS} == dict.fromkeys(OPTION_SPECS)


def test_values_are_normalized():
    options = ReadOptions(ploidy=4.0, map_unit="mb", missing_calls=9, missing_values=[0, " Dead"], id_column="")
    assert options.to_dict() == {
        "ploidy": 4,
        "missing_calls": ["9"],
        "map_unit": "Mb",
        "missing_values": ["0", " Dead"],
    }
    assert options.missing_value_codes == {"0", "dead"}


def test_json_round_trip():
    options = ReadOptions(ploidy=6, env_column="site+year", trait_columns=["Plant height (cm)", "farmer's"], sheet="B")
    assert ReadOptions.from_dict(json.loads(json.dumps(options.to_dict()))) == options
    assert ReadOptions().to_dict() == {}


@pytest.mark.parametrize(
    ("values", "code"),
    [({"ploidy": 0}, "invalid_ploidy"), ({"decimal": "dot"}, "unknown_name"), ({"sep": ";"}, "unknown_read_option")],
)
def test_invalid_values_are_rejected(values, code):
    with raises_code(code):
        ReadOptions.from_dict(values)


def test_import_does_not_load_numpy():
    script = "import sys, gpviz.io.read_options; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
