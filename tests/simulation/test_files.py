"""The example files under data/."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gpviz
from gpviz_data import FILES

SCRIPT_GLOBALS = runpy.run_path(str(Path(__file__).parents[2] / "data" / "make_files.py"))


def align_dosages(data, reference):
    """Return the calls of `data`, recoded to count the same alleles as `reference`."""
    is_swapped = (
        data.markers["counted_allele"].astype(object) == reference.markers["other_allele"].astype(object)
    ).to_numpy()
    calls = data.genotypes.to_frame()
    return np.where(is_swapped, 2 - calls, calls)


@pytest.mark.parametrize("name", ["genotypes.hmp.txt", "genotypes.bed", "genotypes.csv"])
def test_every_format_contains_the_same_panel(name):
    expected = gpviz.load(FILES / "genotypes.vcf")
    actual = gpviz.load(FILES / name, map=FILES / "map.csv" if name.endswith("csv") else None)
    assert actual.line_ids.equals(expected.line_ids)
    assert actual.markers["position"].equals(expected.markers["position"])
    np.testing.assert_array_equal(align_dosages(actual, expected), expected.genotypes.to_frame())


@pytest.mark.parametrize(("name", "environments"), [("phenotypes.csv", []), ("plots.csv", ["E1", "E2"])])
def test_the_phenotypes_load_without_options_or_warnings(name, environments):
    data = gpviz.load(FILES / "genotypes.vcf", phenotypes=FILES / name, groups=FILES / "groups.csv")
    assert (data.traits, data.environments(), data.phenotyped.sum()) == (["Yield", "Height"], environments, 100)
    assert not [note for note in data.receipt.notes if note.is_warning]


def test_the_script_writes_the_simulated_panel(tmp_path):
    SCRIPT_GLOBALS["write_files"](tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in FILES.iterdir()}
    simulated, written = SCRIPT_GLOBALS["simulate_panel"](), gpviz.load(tmp_path / "genotypes.vcf", filtered=False)
    np.testing.assert_array_equal(written.genotypes.to_frame(), simulated.genotypes.to_frame()[simulated.phenotyped])
