"""Predictive ability on `maize_hybrids` by the number of tested parents, against a dense GCA + SCA fit.

Run with `python -m benchmarks.studies.hybrids [REPEATS]`. The dense fit shares only the folds with gpviz: it builds
each pool's VanRaden kinship from the dosages, and maximizes the restricted likelihood with a general optimizer.
"""

import sys

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import gpviz
from benchmarks.harness import get_test_data_directory
from gpviz.core.arrays import BoolArray, FloatArray


def build_covariances(dosages: pd.DataFrame, hybrids: pd.DataFrame) -> FloatArray:
    """Build the hybrids x hybrids covariances of both GCAs, the SCA and the error."""
    kernels = []
    for column in ("dent", "flint"):
        pool = dosages.loc[hybrids[column].unique()]
        centered, indices = pool.to_numpy() - pool.to_numpy().mean(axis=0), pool.index.get_indexer(hybrids[column])
        kernels.append((centered @ centered.T / centered.var(axis=0).sum())[np.ix_(indices, indices)])
    return np.array([*kernels, kernels[0] * kernels[1], np.eye(len(hybrids))])


def predict_dense(covariances: FloatArray, y: FloatArray, is_train: BoolArray) -> FloatArray:
    """Return the BLUP of every hybrid from the values `y[is_train]`."""
    blocks, y = np.ascontiguousarray(covariances[:, is_train][:, :, is_train]), y[is_train] / y[is_train].std()

    def compute_deviance(variances: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        factor = cho_factor(np.tensordot(variances, blocks, 1))
        inverse = cho_solve(factor, np.eye(len(y)))
        P = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
        deviance = 2 * np.log(factor[0].diagonal()).sum() + np.log(inverse.sum()) + y @ P @ y
        return deviance, np.tensordot(blocks, P - np.outer(P @ y, P @ y), 2), P @ y

    start, bounds = np.array([0.3, 0.3, 0.1, 0.2]), [(1e-3, None)] * 4
    variances = minimize(lambda x: compute_deviance(x)[:2], start, jac=True, bounds=bounds, tol=1e-7).x
    return np.tensordot(variances[:3], covariances[:3, :, is_train], 1) @ compute_deviance(variances)[2]


def main(repeats: int = 2) -> None:
    directory = get_test_data_directory() / "panels" / "maize_hybrids"
    data = gpviz.load(directory / "genotypes.csv.gz", phenotypes=directory / "hybrids.csv")
    hybrids = pd.read_csv(directory / "hybrids.csv", dtype=str).set_index("hybrid")
    covariances, y = build_covariances(data.genotypes.to_frame(), hybrids), hybrids["GY"].to_numpy(dtype=float)
    result, rows = gpviz.cv(data, traits="GY", split="parents", repeats=repeats), []
    for _, fold in result.predictions.groupby(["repeat", "fold"]):
        dense = pd.Series(predict_dense(covariances, y, ~hybrids.index.isin(fold["line"])), hybrids.index)
        for count, tested in fold.groupby("tested_parents"):
            rows.append((count, np.corrcoef(dense[tested["line"]], tested["observed"])[0, 1]))
    dense_means = np.tanh(np.arctanh(pd.Series([row[1] for row in rows])).groupby([row[0] for row in rows]).mean())
    print(result.means.assign(dense=result.means["tested_parents"].map(dense_means)).round(4).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
