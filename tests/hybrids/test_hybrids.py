"""Hybrid predictions against a dense model and the simulated truth, and their validation by tested parents."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import gpviz
from gpviz.cli.main import main
from tests.plots.support import assert_has_renderers, collect_unavailable
from tests.support import raises_code


def simulate_hybrids(subpopulations=2, **settings):
    settings = {"n_lines": 30, "hybrids": 100, "candidates": 4, "dominance": 0.3, "h2": 0.85} | settings
    return gpviz.simulate(n_markers=300, generations=10, population_size=20, subpopulations=subpopulations, **settings)


def build_dense_covariances(data, table, is_diallel):
    """Return each component's covariance among the rows of `table`, from explicit hybrids x features matrices."""
    dosages = data.genotypes.to_frame()
    features = []
    for column in ("parent1", "parent2"):
        pool = dosages if is_diallel else dosages.loc[table[column].unique()]
        pool = pool - pool.mean()
        left, values, _ = np.linalg.svd(pool / np.sqrt((pool**2).sum(axis=1).mean()), full_matrices=False)
        features.append((left * values)[pool.index.get_indexer(table[column])])
    first, second = features
    products = np.einsum("hi,hj->hij", first, second)
    if is_diallel:
        products = (products + products.transpose(0, 2, 1)) / np.sqrt(2)
    matrices = [first + second] if is_diallel else [first, second]
    return [matrix @ matrix.T for matrix in (*matrices, products.reshape(len(table), -1))]


@pytest.mark.parametrize("subpopulations", [2, 1], ids=["factorial", "diallel"])
def test_predictions_and_reliabilities_equal_those_of_a_dense_reml_fit(subpopulations):
    data = simulate_hybrids(subpopulations)
    table = gpviz.predict_hybrids(data).table
    assert set(table["line"]) == set(data.truth.values.index)
    covariances, is_tested = build_dense_covariances(data, table, subpopulations == 1), table["observed"].notna()
    y = table["observed"][is_tested].to_numpy()

    def solve_model(variances):
        G = np.tensordot(variances[:-1], covariances, 1)
        inverse = np.linalg.inv(G[np.ix_(is_tested, is_tested)] + variances[-1] * np.eye(len(y)))
        P = inverse - np.outer(inverse.sum(0), inverse.sum(0)) / inverse.sum()
        deviance = np.log(inverse.sum()) - np.linalg.slogdet(inverse)[1] + y @ P @ y
        return deviance, G, P, inverse.sum(0) @ y / inverse.sum()

    start = np.full(len(covariances) + 1, 20.0)
    optimum = minimize(lambda x: solve_model(x)[0], start, bounds=[(1e-4, None)] * len(start), tol=1e-12).x
    _, G, P, mean = solve_model(optimum)
    cross = G[:, is_tested]
    np.testing.assert_allclose(table["prediction"], mean + cross @ P @ y, atol=0.02)
    np.testing.assert_allclose(table["reliability"], ((cross @ P) * cross).sum(axis=1) / G.diagonal(), atol=0.003)
    untested = table[~is_tested & (table["tested_parents"] == 2)]
    assert np.corrcoef(untested["prediction"], data.truth.values["trait1"][untested["line"]])[0, 1] > 0.75


def test_ability_decreases_with_fewer_tested_parents_and_test_values_do_not_leak():
    data = simulate_hybrids(n_lines=50, hybrids=250)
    result = gpviz.cv(data, split="parents", repeats=1)
    assert list(result.means["tested_parents"]) == [2, 1, 0]
    assert result.means["ability"].is_monotonic_decreasing
    fold = result.predictions.query("fold == 1")
    values = data.phenotypes.values.copy()
    values[data.phenotypes.layout["line"].isin(fold["line"])] *= -1
    changed = gpviz.cv(replace(data, phenotypes=replace(data.phenotypes, values=values)), repeats=1)
    np.testing.assert_allclose(changed.predictions.query("fold == 1")["predicted"], fold["predicted"])
    trained_parents = set(data.pedigree.drop(fold["line"]).to_numpy().ravel())
    assert list(data.pedigree.loc[fold["line"]].isin(trained_parents).sum(axis=1)) == list(fold["tested_parents"])
    assert collect_unavailable(result, assert_has_renderers) == {}


def test_a_single_tester_and_an_ungenotyped_parent_are_handled():
    data = simulate_hybrids(hybrids=169)
    layout = data.phenotypes.layout
    phenotypes = data.phenotypes.select_rows((layout["parent2"] == layout["parent2"][0]).to_numpy())
    kept_ids = [*phenotypes.layout["parent1"][1:], layout["parent2"][0]]
    result = gpviz.predict_hybrids(gpviz.subset(replace(data, phenotypes=phenotypes), kept_ids))
    assert result.skipped_hybrids == (layout["line"][0],)
    assert len(result.table) == 12 and (result.table[["gca2", "sca"]] == 0).all(axis=None)
    assert collect_unavailable(result, assert_has_renderers) == {}


def test_unsupported_requests_are_refused():
    with raises_code("no_hybrid_records", gpviz.Unavailable):
        gpviz.cv(gpviz.simulate(n_lines=30, n_markers=60), split="parents")
    with raises_code("unsupported_for_hybrids"):
        gpviz.cv(simulate_hybrids(), models="rf")
    with raises_code("too_few_hybrids", gpviz.Unavailable):
        gpviz.predict_hybrids(simulate_hybrids(hybrids=4))


def test_commands_read_parent_columns(tmp_path):
    data = simulate_hybrids()
    genotypes, phenotypes, output = (str(tmp_path / name) for name in ("parents.csv", "hybrids.csv", "output.csv"))
    data.genotypes.to_frame().to_csv(genotypes)
    table = data.phenotypes.layout.drop(columns="line").set_axis(["dent", "flint"], axis=1)
    table.join(data.phenotypes.values).to_csv(phenotypes, index=False)
    arguments = [genotypes, "--phenotypes", phenotypes, "--parent-columns", "dent", "flint", "--out", output]
    assert not main(["predict", *arguments, "--figure", str(tmp_path / "hybrids.svg")])
    predicted = pd.read_csv(output).set_index(["parent1", "parent2"])["prediction"]
    expected = gpviz.predict(data).table.set_index(["parent1", "parent2"])["prediction"]
    assert len(predicted) == 15 * 15
    np.testing.assert_allclose(predicted[expected.index], expected, rtol=1e-4)
    assert not main(["cv", *arguments, "--split", "parents", "--repeats", "1"])
    assert set(pd.read_csv(output)["tested_parents"]) == {0, 1, 2}


def test_shortlist_ranks_parents_by_gca():
    data = simulate_hybrids()
    expected = gpviz.predict_hybrids(data).parents.nlargest(5, "gca")["line"]
    assert list(gpviz.shortlist(data, weights={"trait1": 1}, size=5).table["line"]) == list(expected)


@pytest.mark.slow
def test_report_covers_hybrids_and_the_accuracy_page_refers_to_them(tmp_path):
    data = simulate_hybrids(environments=2)
    report = gpviz.report(data, tmp_path / "report.html", weights={"trait1": 1, "trait1 in E1": 1}, repeats=1)
    assert {"HybridPrediction", "HybridValidation", "Shortlist"} <= {type(item).__name__ for item in report.results}
    page = gpviz.page("accuracy", data)
    page.open()
    page.wait()
    assert {card.error.code for card in page.figures} == {"hybrid_records"}
