"""Cross means and variances against the dense formulas and against simulated meioses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.crosses import variance
from gpviz.crosses.criterion import compute_selection_intensity
from gpviz.crosses.effects import build_training_records
from gpviz.kernels.additive import compute_kinship_matrix, compute_marker_weights
from gpviz.mixed.two_stage import fit_two_stage

PROGENY_COUNT = 10_000
PROGENY_TYPES = ["dh", "ril", "f2", "f1"]


def build_panel(progeny, *, has_phase=True, has_map=True, ploidy=2):
    """Return 60 lines with two traits and a map in cM, and their lines x 2 x markers haplotypes."""
    rng = np.random.default_rng(1)
    haplotypes = (rng.random((60, 2, 90)) < rng.uniform(0.2, 0.8, 90)).astype(np.int8)
    if progeny != "f1":
        haplotypes[:, 1] = haplotypes[:, 0]
    dosages, line_ids = haplotypes.sum(axis=1), [f"L{index}" for index in range(60)]
    markers = pd.DataFrame(
        {"chromosome": np.repeat([1, 2, 3], 30), "position": np.sort(rng.uniform(0, 90, (3, 30))).ravel()},
        index=[f"m{index}" for index in range(90)],
    )
    values = dosages @ rng.normal(0.5, 1, (90, 2)) + rng.normal(0, 5, (60, 2))
    phenotypes = pd.DataFrame({"line": line_ids, "a": values[:, 0], "b": values[:, 1]})
    data = gpviz.load(pd.DataFrame(dosages, line_ids, markers.index), phenotypes=phenotypes)
    phase = {"phase": haplotypes[:, 0] - haplotypes[:, 1]} if has_phase and progeny == "f1" else {}
    genotypes = Genotypes.from_array(
        dosages, line_ids, markers if has_map else markers.index, map_unit="cM", ploidy=ploidy, **phase
    )
    return replace(data, genotypes=genotypes), haplotypes


def compute_recombination_fractions(data):
    chromosomes, positions = data.markers["chromosome"].to_numpy(), data.markers["position"].to_numpy()
    return np.where(chromosomes[:, None] == chromosomes, -np.expm1(-abs(positions[:, None] - positions) / 50) / 2, 0.5)


def compute_dosage_covariance(data, first, second, progeny):
    """Return the markers x markers covariance of the dosages among the progeny of two parents' haplotypes."""
    r = compute_recombination_fractions(data)
    if progeny == "f1":
        return (
            sum(np.outer(parent[0] - parent[1], parent[0] - parent[1]) for parent in (first, second)) * (1 - 2 * r) / 4
        )
    correlations = {"dh": 1 - 2 * r, "f2": (1 - 2 * r) / 2, "ril": (1 - 2 * r) / (1 + 2 * r)}[progeny]
    return np.outer(first[0] - second[0], first[0] - second[0]) * correlations


def get_effects(data):
    table = gpviz.estimate_marker_effects(data).table
    return {trait: rows["effect"].to_numpy() for trait, rows in table.groupby("trait")}


@pytest.mark.parametrize("progeny", PROGENY_TYPES)
def test_index_matches_dense_formulas(progeny, monkeypatch):
    monkeypatch.setattr(variance, "_TILE_SIZE", 8)
    data, haplotypes = build_panel(progeny)
    weights, effects = {"a": 2, "b": -1}, get_effects(data)
    result = gpviz.predict_crosses(data, weights=weights, standardise=False, n_parents=6, progeny=progeny)
    index_effects, posterior_covariance = 2 * effects["a"] - effects["b"], 0
    x = data.genotypes.block()
    for trait, weight in weights.items():  # Henderson's equations, with a flat prior on the intercept
        fit = fit_two_stage(compute_kinship_matrix(data.genotypes), build_training_records(result.prediction, trait))
        prior_precisions = 1 / (fit.genetic_variance * compute_marker_weights(data.genotypes))
        posterior_covariance += weight**2 * np.linalg.inv(
            x.T @ x / fit.residual_variances[0] + np.diag(prior_precisions)
        )
    assert len(result.table) == 15
    for _, row in result.table.iterrows():
        parents = haplotypes[data.genotypes.locate_lines(row.iloc[:2])]
        covariance = compute_dosage_covariance(data, *parents, progeny)
        expected_variance = index_effects @ covariance @ index_effects
        assert row["sd"] ** 2 == pytest.approx(expected_variance, rel=1e-7)
        assert row["true_sd"] ** 2 == pytest.approx(expected_variance + np.sum(covariance * posterior_covariance), 1e-4)
        assert row["usefulness"] == pytest.approx(row["mean"] + result.intensity * row["sd"])
        assert row["b response"] == pytest.approx(
            result.intensity * effects["b"] @ covariance @ index_effects / row["sd"]
        )
    assert result.table["usefulness"].is_monotonic_decreasing


def simulate_gametes(plants, fractions, rng):
    strands = np.logical_xor.accumulate(rng.random((PROGENY_COUNT, len(fractions)), np.float32) < fractions, axis=1)
    return np.where(strands, plants[..., 0, :], plants[..., 1, :])


@pytest.mark.parametrize("progeny", PROGENY_TYPES)
def test_mean_and_sd_match_simulated_progeny(progeny):
    data, haplotypes = build_panel(progeny)
    rng, fractions = np.random.default_rng(0), np.r_[0.5, compute_recombination_fractions(data).diagonal(1)]
    row = gpviz.predict_crosses(data, trait="a", parents=["L0", "L1"], progeny=progeny).table.iloc[0]
    plants = np.stack([simulate_gametes(parent, fractions, rng) for parent in haplotypes[:2]], axis=1)
    for _ in range({"f2": 1, "ril": 12}.get(progeny, 0)):
        plants = np.stack([simulate_gametes(plants, fractions, rng) for _ in range(2)], axis=1)
    dosages = 2 * simulate_gametes(plants, fractions, rng) if progeny == "dh" else plants.sum(axis=1)
    effects = gpviz.estimate_marker_effects(data, traits="a")
    gebvs = dosages @ effects.table["effect"].to_numpy() + effects.intercepts["a"]
    assert gebvs.mean() == pytest.approx(row["mean"], abs=3 * row["sd"] / PROGENY_COUNT**0.5)
    assert gebvs.std() == pytest.approx(row["sd"], rel=3 / (2 * PROGENY_COUNT) ** 0.5)


def test_intensity_matches_order_statistics():
    assert compute_selection_intensity(2, 1) == pytest.approx(np.pi**-0.5)
    assert compute_selection_intensity(5, 5) == pytest.approx(0, abs=1e-12)
    samples = np.sort(np.random.default_rng(0).normal(size=(20_000, 20)))
    assert compute_selection_intensity(20, 4) == pytest.approx(samples[:, -4:].mean(), abs=0.007)


def test_coancestry_is_the_loss_of_expected_heterozygosity():
    data, _ = build_panel("f1")
    result = gpviz.predict_crosses(data, trait="a", n_parents=5)
    frequencies = data.genotypes.to_frame().astype(float) / 2
    selected, panel = frequencies.loc[result.parents["line"]].mean(), frequencies.mean()
    assert result.coancestry.mean() == pytest.approx(1 - selected @ (1 - selected) / (panel @ (1 - panel)))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"has_phase": False}, "variance_needs_phase"),
        ({"has_map": False}, "variance_needs_map"),
        ({"ploidy": 4, "has_phase": False}, "variance_needs_diploids"),
    ],
)
def test_crosses_are_ranked_by_mean_if_variance_is_unknown(options, code):
    result = gpviz.predict_crosses(build_panel("f1", **options)[0], trait="a", n_parents=4)
    assert result.warnings[0].code == code
    assert result.table["sd"].isna().all()
    assert result.table["usefulness"].equals(result.table["mean"])


def test_map_in_bp_needs_recombination_rate():
    data, _ = build_panel("dh")
    markers = data.markers.assign(position=data.markers["position"] * 5e5)
    physical = replace(
        data, genotypes=Genotypes.from_array(data.genotypes.block(scale="dosage"), data.line_ids, markers)
    )
    with pytest.raises(gpviz.Unavailable) as error:
        gpviz.predict_crosses(physical, trait="a")
    assert error.value.code == "recombination_rate_required"
    actual = gpviz.predict_crosses(physical, trait="a", n_parents=4, recombination_rate=2)
    pd.testing.assert_frame_equal(actual.table, gpviz.predict_crosses(data, trait="a", n_parents=4).table)


def test_two_pools_cross_only_between_pools():
    result = gpviz.predict_crosses(
        build_panel("dh")[0], trait="a", parents=["L1", "L2"], second_pool=["L2", "L3", "L4"]
    )
    expected = {("L1", "L2"), ("L1", "L3"), ("L1", "L4"), ("L2", "L3"), ("L2", "L4")}
    assert set(zip(result.table["parent1"], result.table["parent2"], strict=True)) == expected


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"trait": "a", "parents": ["L1", "absent"]}, "unknown_line_ids"),
        ({"trait": "a", "parents": ["L1", "L1"]}, "too_few_parents"),
        ({"trait": "a", "n_progeny": 5}, "too_many_selected"),
        ({"trait": "a", "recombination_rate": -1}, "invalid_recombination_rate"),
        ({"trait": "a", "progeny": "bc1"}, "unknown_name"),
        ({"trait": "a", "weights": {"a": 1}}, "trait_and_weights"),
        ({}, "missing_criterion"),
    ],
)
def test_invalid_arguments_are_rejected(options, code):
    with pytest.raises(gpviz.InputError) as error:
        gpviz.predict_crosses(build_panel("dh")[0], **options)
    assert error.value.code == code
