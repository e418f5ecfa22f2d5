import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.linkage.tagging import compute_tagging_degree
from tests.support import raises_code


def compute_additive_values(data, trait):
    qtl = data.truth.qtl.query("trait == @trait")
    values = data.genotypes.to_frame()[qtl["marker"]].astype(float) @ qtl["effect"].to_numpy()
    return values - values.mean()


def test_seed_determines_the_dataset(empty_cache):
    expected = gpviz.simulate(missing=0.1, blocks=2, seed=3)
    gpviz.configure_cache(memory_bytes=0, disk_bytes=0)
    assert gpviz.simulate(missing=0.1, blocks=2, seed=3).fingerprint == expected.fingerprint
    assert gpviz.simulate(missing=0.1, blocks=2, seed=4).genotypes.fingerprint != expected.genotypes.fingerprint


def test_dataset_has_the_requested_dimensions():
    data = gpviz.simulate(
        n_lines=101, n_markers=503, n_chromosomes=4, subpopulations=3, environments=3, blocks=2, candidates=21
    )
    assert (data.n_lines, data.n_markers, len(data.genotypes.chromosomes)) == (101, 503, 4)
    assert data.genotypes.select_polymorphic().n_markers == 503
    assert data.groups.value_counts(sort=False).tolist() == [34, 34, 33]
    assert data.groups[~data.phenotyped].value_counts().tolist() == [7, 7, 7]
    layout = data.phenotypes.layout
    assert len(layout) == 80 * 6
    assert not layout.duplicated(["line", "environment", "block"]).any()
    assert not layout.duplicated(["environment", "row", "column"]).any()
    assert "simulated" in data.summary()


def test_code_reproduces_the_dataset():
    data, namespace = gpviz.simulate(n_lines=30, h2=0.2, qtl_tagging="weak"), {}
    exec(data.code, namespace)
    assert namespace["data"].fingerprint == data.fingerprint


def test_heritability_changes_only_the_phenotypes():
    low_h2, high_h2 = gpviz.simulate(h2=0.2), gpviz.simulate(h2=1)
    assert low_h2.genotypes.fingerprint == high_h2.genotypes.fingerprint
    pd.testing.assert_frame_equal(low_h2.truth.values, high_h2.truth.values)
    assert high_h2.phenotypes.values.to_numpy() == pytest.approx(high_h2.truth.values.to_numpy())


@pytest.mark.parametrize(("h2", "environments", "blocks"), [(0.2, 1, 1), (0.7, 1, 3), (0.5, 4, 1), (0.5, 2, 3)])
def test_h2_is_the_heritability_of_a_line_mean(h2, environments, blocks):
    data = gpviz.simulate(n_lines=500, n_markers=500, n_traits=20, h2=h2, environments=environments, blocks=blocks)
    means = data.phenotypes.values.groupby(data.phenotypes.layout["line"]).mean()
    assert (means.corrwith(data.truth.values) ** 2).mean() == pytest.approx(h2, abs=0.03)


@pytest.mark.parametrize("correlation", [0, -0.6, 1])
def test_listed_qtl_reproduce_the_true_values(correlation):
    data = gpviz.simulate(n_traits=2, n_qtl=7, genetic_correlation=correlation)
    assert (data.truth.qtl["trait"] == "trait1").sum() == 7
    for trait, values in data.truth.values.items():
        assert (100 + compute_additive_values(data, trait)).to_numpy() == pytest.approx(values.to_numpy())
    if correlation:
        assert data.truth.values.corr().iloc[0, 1] == pytest.approx(correlation)


def test_epistasis_explains_the_requested_variance_fraction():
    data = gpviz.simulate(epistasis=0.4)
    values, additive = data.truth.values["trait1"], compute_additive_values(data, "trait1")
    assert [additive.var(), (values - additive).var()] / values.var() == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(
    ("tagging_class", "min_rank", "max_rank"), [("weak", 0, 0.25), ("any", 0.35, 0.65), ("strong", 0.75, 1)]
)
def test_qtl_are_in_the_requested_tagging_class(tagging_class, min_rank, max_rank):
    data = gpviz.simulate(qtl_tagging=tagging_class)
    rank = pd.Series(compute_tagging_degree(data.genotypes), data.markers.index).rank(pct=True)
    assert min_rank < rank[data.truth.qtl["marker"]].mean() < max_rank


def test_missing_rate_does_not_change_the_observed_calls():
    complete_calls, masked_calls = (gpviz.simulate(missing=rate).genotypes.read_calls() for rate in (0, 0.1))
    assert (masked_calls < 0).mean() == pytest.approx(0.1, abs=0.01)
    assert (complete_calls == masked_calls)[masked_calls >= 0].all()


def test_markers_fixed_by_drift_are_on_the_receipt():
    data = gpviz.simulate(population_size=10, generations=40)
    assert data.receipt.count_dropped_markers() == {"fixed_by_drift": 2000 - data.n_markers}


def test_the_smallest_panel_has_finite_values():
    data = gpviz.simulate(n_lines=3, n_markers=2, n_chromosomes=1, n_qtl=1, epistasis=0.5, environments=2, n_traits=2)
    assert np.isfinite(data.phenotypes.values.to_numpy()).all()


@pytest.mark.parametrize(
    ("settings", "code", "fields"),
    [
        ({"h2": 0}, "parameter_out_of_range", {"parameter": "h2", "value": 0, "minimum": 0.001}),
        ({"h2": float("nan")}, "parameter_out_of_range", {"parameter": "h2"}),
        ({"n_lines": 20.5}, "parameter_out_of_range", {"parameter": "n_lines", "value": 20.5}),
        ({"n_lines": "20"}, "parameter_out_of_range", {"parameter": "n_lines", "value": "20"}),
        ({"seed": -1}, "parameter_out_of_range", {"parameter": "seed", "value": -1}),
        ({"n_markers": 20}, "conflicting_parameters", {"parameter": "n_qtl", "limiting_parameter": "n_markers"}),
        ({"candidates": 199}, "conflicting_parameters", {"parameter": "candidates", "maximum": 197}),
        ({"families": 100}, "conflicting_parameters", {"limiting_parameter": "population_size"}),
        ({"qtl_tagging": "week"}, "unknown_name", {"suggestions": ["weak"]}),
        ({"population_size": 2, "generations": 300}, "all_markers_fixed", {}),
        ({"n_lines": 100_000, "n_markers": 10_000_000}, "insufficient_memory", {}),
    ],
)
def test_invalid_parameters_are_rejected(settings, code, fields):
    with raises_code(code, **fields):
        gpviz.simulate(**settings)
