"""The sample checks, on simulated panels with planted errors."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from tests.support import raises_code


def simulate_families(ploidy=2, is_inbred=False):
    """Return the calls of 6 parents and 60 progeny with 1% errors, and the pedigree."""
    rng = np.random.default_rng(0)
    frequencies, parent_indices = rng.uniform(0.1, 0.9, 800), np.arange(60) % 3 * 2 + np.array([[0], [1]])
    parents = (
        ploidy * rng.binomial(1, frequencies, (6, 800)) if is_inbred else rng.binomial(ploidy, frequencies, (6, 800))
    )
    gametes = rng.hypergeometric(parents[parent_indices], ploidy - parents[parent_indices], ploidy // 2)
    progeny = 2 * np.where(rng.random((60, 800)) < 0.5, *gametes) if is_inbred else gametes.sum(axis=0)
    calls = np.vstack([parents, progeny]).astype(float)
    calls = np.where(rng.random(calls.shape) < 0.01, rng.integers(0, ploidy + 1, calls.shape), calls)
    line_ids = np.array([*(f"P{i}" for i in range(6)), *(f"L{i}" for i in range(60))])
    pedigree = pd.DataFrame(
        {"line": line_ids[6:], "parent1": line_ids[parent_indices[0]], "parent2": line_ids[parent_indices[1]]}
    )
    return pd.DataFrame(calls, line_ids).add_prefix("snp"), pedigree


def simulate_plots(line_ids, seed=0):
    rng = np.random.default_rng(seed)
    plots = pd.DataFrame({"line": np.tile(line_ids, 4), "rep": np.repeat([1, 2, 3, 4], len(line_ids))})
    values = 50 + np.tile(rng.normal(0, 4, len(line_ids)), 4) + 3 * plots["rep"] + rng.normal(size=len(plots))
    return plots.assign(y=values.round(2))


def list_flags(data):
    return sorted(gpviz.check_samples(data).table[["check", "line"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(("ploidy", "is_inbred"), [(2, False), (2, True), (4, False)])
def test_only_the_planted_errors_are_flagged(ploidy, is_inbred):
    calls, pedigree = simulate_families(ploidy, is_inbred)
    assert list_flags(gpviz.load(calls, pedigree=pedigree, coding="dosage")) == []
    calls.loc["L1", "snp0":"snp300"] = np.nan
    calls.loc["Twin"] = calls.loc["L2"].mask(np.arange(800) % 100 == 0, 1)
    pedigree.loc[3, "parent2"] = "P5"
    data = gpviz.load(calls, pedigree=pedigree, coding="dosage")
    assert list_flags(data) == [("call-rate", "L1"), ("duplicate", "Twin"), ("pedigree", "L3")]
    assert gpviz.check_samples(data).select_flags("duplicate")["related_line"].tolist() == ["L2"]


def test_one_genotyped_parent_suffices_only_in_an_outbred_panel():
    for is_inbred, expected in ((False, [("pedigree", "L3")]), (True, [])):
        calls, pedigree = simulate_families(is_inbred=is_inbred)
        pedigree.loc[3, "parent1"] = "P4"
        assert list_flags(gpviz.load(calls.drop(["P1", "P3", "P5"]), pedigree=pedigree)) == expected


def test_an_outcross_among_inbred_lines_is_flagged():
    calls, _ = simulate_families(is_inbred=True)
    calls.loc["L0"] = ((calls.loc["L0"] + calls.loc["L1"]) / 2).round()
    assert list_flags(gpviz.load(calls)) == [("heterozygosity", "L0")]


def test_a_copy_of_a_training_line_in_a_second_batch_is_reported():
    calls, _ = simulate_families()
    data = gpviz.load(calls[:50], phenotypes=simulate_plots(calls.index[:50]))
    merged = gpviz.add_batch(data, pd.concat([calls[50:], calls.loc[["L7"]].rename(index={"L7": "A1"})]))
    assert merged.receipt.find_notes("copies_in_batch")[0].fields["copies"] == ["A1 ≈ L7"]
    assert list_flags(merged) == [("duplicate", "A1")]


def test_an_outlying_plot_is_flagged_and_excluded():
    calls, _ = simulate_families()
    plots = simulate_plots(calls.index)
    plots.loc[100, "y"] += 9  # Within the range of the trait.
    data = gpviz.load(calls, phenotypes=plots)
    (flag,) = gpviz.check_samples(data).table.itertuples()
    assert data.phenotypes.values["y"].iloc[flag.plot - 1] == plots.loc[100, "y"]
    expected = gpviz.line_values(gpviz.load(calls, phenotypes=plots.drop(100)))
    for options in ({"checks": "all"}, {"plots": int(flag.plot)}, {"plots": f"Y={flag.plot}"}):
        cleaned = gpviz.exclude_samples(data, **options)
        pd.testing.assert_series_equal(gpviz.line_values(cleaned), expected)
        assert cleaned.receipt.find_notes("excluded_plots")[0].fields["value_count"] == 1
        assert len(cleaned.history) == len(data.history) + 1


def test_invalid_exclusions_are_rejected():
    data = gpviz.load(simulate_families()[0])
    for code, options in (
        ("unknown_line_ids", {"lines": "L99"}),
        ("unknown_plot", {"plots": 1}),
        ("unknown_name", {"checks": "twins"}),
        ("too_few_lines_left", {"lines": list(data.line_ids[1:])}),
    ):
        with raises_code(code):
            gpviz.exclude_samples(data, **options)


def test_inspect_reports_flags_and_records_exclusions(tmp_path, capsys):
    calls, _ = simulate_families()
    calls.loc["Twin"] = calls.loc["L2"]
    paths = [str(tmp_path / f"chr{number}.csv") for number in (1, 2)]
    calls.iloc[:, :400].to_csv(paths[0])
    calls.iloc[:, 400:].to_csv(paths[1])
    main(["inspect", *paths])
    (flag,) = json.loads(capsys.readouterr().out)["sample_checks"]["flags"]
    assert (flag["check"], flag["line"], flag["related_line"]) == ("duplicate", "Twin", "L2")
    main(["inspect", *paths, "--exclude-flagged", "duplicate", "--exclude-line", "L5"])
    report = json.loads(capsys.readouterr().out)
    assert (sorted(report["dropped_lines"].values()), report["sample_checks"]["flags"]) == ([["L5"], ["Twin"]], [])


def test_every_figure_draws():
    calls, pedigree = simulate_families()
    data = gpviz.load(calls, phenotypes=simulate_plots(calls.index), pedigree=pedigree)
    result = gpviz.check_samples(data)
    assert all(result.plot(name) is not None for name in result.figures)
    with raises_code("check_skipped"):
        gpviz.check_samples(replace(data, pedigree=None)).plot("sample-parentage")
