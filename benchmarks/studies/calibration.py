"""The slope of the true value on the GEBV, and expected against realized gain, in simulated trials.

Run with `python -m benchmarks.studies.calibration [REPLICATES [MODEL ...]]`. It prints the calibration table of
docs/methods/selection.md.
"""

import sys
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import gpviz
from gpviz.core.arrays import FloatArray
from gpviz.kernels.additive import compute_kinship_matrix

DESIGNS = ("balanced", "unbalanced", "one family to a trial")
PLOT_HERITABILITIES = (0.1, 0.3, 0.8)
FAMILY_COUNT, FAMILY_SIZE, TESTED_PER_FAMILY = 6, 80, 50
_CHROMOSOME_COUNT, _LOCI_PER_CHROMOSOME, _QTL_COUNT, _CHECK_COUNT = 10, 50, 100, 3


def simulate_families(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the dosages of doubled haploids from crosses of unrelated parents, on chromosomes of 1 Morgan."""
    shape = FAMILY_COUNT * FAMILY_SIZE, _CHROMOSOME_COUNT, _LOCI_PER_CHROMOSOME
    crossovers = rng.random(shape) < np.append(0.5, np.full(shape[2] - 1, 1 / shape[2]))
    is_first_parent = (crossovers.cumsum(axis=2) % 2 == 0).reshape(shape[0], -1)
    parents = np.repeat(2 * rng.integers(2, size=(2, FAMILY_COUNT, is_first_parent.shape[1])), FAMILY_SIZE, axis=1)
    return pd.DataFrame(np.where(is_first_parent, *parents), [f"L{i:03}" for i in range(shape[0])]).add_prefix("snp")


def simulate_trial(design: str, heritability: float, seed: int) -> tuple[gpviz.Dataset, pd.Series, pd.DataFrame]:
    """Return the dataset, the true values and the plots of one trial. The QTL are not among the markers."""
    rng = np.random.default_rng(seed)
    dosages = simulate_families(rng)
    qtl = rng.choice(dosages.columns, _QTL_COUNT, replace=False)
    truth = dosages[qtl] @ rng.normal(size=_QTL_COUNT)
    truth = (truth - truth.mean()) / truth.std()
    families, positions = np.divmod(np.arange(len(dosages)), FAMILY_SIZE)
    tested = pd.Series(families, dosages.index)[positions < TESTED_PER_FAMILY]
    checks = pd.Series(rng.normal(size=_CHECK_COUNT)).add_prefix("check")
    if design == "balanced":
        cells = list(product(tested.index, range(2)))
    elif design == "unbalanced":
        cells = [(line, site) for line in tested.index for site in rng.permutation(4)[: rng.integers(1, 5)]]
    else:
        cells = [*tested.items(), *product(checks.index, range(FAMILY_COUNT))] * 2
    plots = pd.DataFrame(cells, columns=["line", "environment"])
    errors = rng.normal(0, np.sqrt(1 / heritability - 1), len(plots))
    site_effects = rng.normal(50, 3, FAMILY_COUNT)[plots["environment"]]
    plots["y"] = plots["line"].map(pd.concat([truth, checks])) + site_effects + errors
    plots["environment"] = "site" + plots["environment"].astype(str)
    return gpviz.load(dosages.drop(columns=qtl), phenotypes=plots), truth, plots


def fit_one_stage(data: gpviz.Dataset, plots: pd.DataFrame) -> FloatArray:
    """Return the GEBVs of a dense REML fit to the plots, with fixed environments and checks."""
    line_index = data.line_ids.get_indexer(plots["line"])
    incidence = (line_index[:, None] == np.arange(data.n_lines)).astype(float)
    factors = plots["environment"], plots["line"].where(line_index < 0)
    X, y = np.hstack([pd.get_dummies(factor, dtype=float) for factor in factors]), plots["y"].to_numpy()
    cross_covariance = compute_kinship_matrix(data.genotypes) @ incidence.T
    matrices = np.array([incidence @ cross_covariance, incidence @ incidence.T])

    def solve_model(log_ratios: FloatArray) -> tuple[float, FloatArray]:
        V = np.tensordot(np.exp(log_ratios), matrices, 1) + np.eye(len(y))
        solved = np.linalg.solve(V, np.column_stack([y, X]))
        information = X.T @ solved[:, 1:]
        duals = solved[:, 0] - solved[:, 1:] @ np.linalg.solve(information, X.T @ solved[:, 0])
        log_determinant = np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1]
        return log_determinant + (len(y) - X.shape[1]) * np.log(y @ duals), duals

    optimum = minimize(lambda x: solve_model(x)[0], [0, -2], method="L-BFGS-B", bounds=[(-8, 4)] * 2, tol=1e-5)
    return cross_covariance @ solve_model(optimum.x)[1]


def measure_calibration(design: str, heritability: float, models: Sequence[str], replicates: int) -> pd.DataFrame:
    """Return each model's `slope` and `gain_ratio`, expected over realized, pooled over the replicates' candidates.

    `slope_se` and `gain_ratio_se` are their Monte Carlo standard errors.
    """
    rows = []
    for seed in range(replicates):
        data, truth, _ = simulate_trial(design, heritability, seed)
        for model in models:
            result = gpviz.shortlist(data, weights={"y": 1}, model=model)
            gebvs = result.ranking.set_index("line")["y"]
            realized = truth[result.table["line"]].mean() - truth[gebvs.index].mean()
            rows.append((model, gebvs.cov(truth), gebvs.var(), result.gains["gain"].item(), realized))
    columns = ["model", "covariance", "variance", "expected", "realized"]
    ratios = {
        model: (
            *_compute_pooled_ratio(table["covariance"], table["variance"]),
            *_compute_pooled_ratio(table["expected"], table["realized"]),
        )
        for model, table in pd.DataFrame(rows, columns=columns).groupby("model", sort=False)
    }
    return pd.DataFrame.from_dict(ratios, "index", columns=["slope", "slope_se", "gain_ratio", "gain_ratio_se"])


def _compute_pooled_ratio(numerators: pd.Series, denominators: pd.Series) -> tuple[float, float]:
    """Return the ratio of the sums, and its standard error by the delta method."""
    ratio = numerators.sum() / denominators.sum()
    return ratio, (numerators - ratio * denominators).sem() / denominators.mean()


def correlate_with_one_stage(design: str, heritability: float, seed: int) -> float:
    """Return the correlation of two-stage GBLUP with `fit_one_stage`, over all genotyped lines."""
    data, _, plots = simulate_trial(design, heritability, seed)
    return float(np.corrcoef(gpviz.predict(data).everyone["prediction"], fit_one_stage(data, plots))[0, 1])


def main(replicates: str = "50", *models: str) -> None:
    models = models or ("gblup", "rkhs", "bayesb")
    print(f"| Design | Plot h² | {' | '.join(models)} | One-stage r |", "|---" * (len(models) + 3) + "|", sep="\n")
    for design, heritability in product(DESIGNS, PLOT_HERITABILITIES):
        table = measure_calibration(design, heritability, models, int(replicates))
        cells = ["{:.2f} ± {:.2f}, {:.2f} ± {:.2f}".format(*row) for row in table.to_numpy()]
        correlation = correlate_with_one_stage(design, heritability, seed=0)
        print(f"| {design} | {heritability} | {' | '.join(cells)} | {correlation:.3f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
