"""Tests of `diversity` and Fst."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from tests.support import build_dataset


def test_fst_matches_hierfstat(peer_panel, peer_directory):
    result, expected = gpviz.diversity(peer_panel), pd.read_csv(peer_directory / "hierfstat.csv")["fst"]
    np.testing.assert_allclose([result.fst, *result.pairs["fst"]], expected)


@pytest.mark.parametrize("ploidy", [2, 4])
def test_fst_recovers_simulated_drift(ploidy):
    rng, fst = np.random.default_rng(0), 0.15
    ancestral_p = rng.uniform(0.2, 0.8, 3000)
    group_p = rng.beta(ancestral_p * (1 / fst - 1), (1 - ancestral_p) * (1 / fst - 1), (3, 3000))
    group_codes = np.repeat([0, 1, 2], [8, 15, 30])
    data = build_dataset(rng.binomial(ploidy, group_p[group_codes]), groups=group_codes, ploidy=ploidy)
    result = gpviz.diversity(data)
    assert result.fst == pytest.approx(fst, abs=0.01)
    expected_heterozygosity = (2 * group_p * (1 - group_p)).mean(axis=1)
    np.testing.assert_allclose(result.table["observed_heterozygosity"], expected_heterozygosity, atol=0.01)


def test_diversity_matches_worked_example():
    result = gpviz.diversity(build_dataset(np.array([[0, 1], [2, 1], [2, 2], [0, 0]]), groups=["a", "a", "b", None]))
    table = result.table.set_index("group")
    np.testing.assert_allclose(table.loc["a"], [2, 0.5, 0.5, 0.5, 1])
    np.testing.assert_allclose(table.loc["b"], [1, np.nan, 0, 0, 0])
    assert result.pairs[["group", "other"]].to_numpy().tolist() == [["a", "b"]]


def test_single_group_has_diversity_but_no_fst():
    result = gpviz.diversity(build_dataset(np.array([[0, 1], [2, 1], [2, 2]]), groups="aaa"))
    assert np.isnan(result.fst)
    assert result.pairs.empty
    assert "50%" in result.summary()


def test_summaries_prefix_numeric_group_names_and_exclude_ungrouped_lines():
    dosages = np.random.default_rng(0).integers(0, 3, (9, 40))
    dosages[8] = dosages[7]
    data = build_dataset(dosages, groups=[*"2227777", None, None])
    assert gpviz.groups(data).summary() == "2 groups were given, of 3 to 4 lines; 2 lines have no group."
    summary = gpviz.diversity(data).summary()
    assert "in group 2" in summary and "in group 7" in summary
