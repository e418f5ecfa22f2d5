"""Public multi-environment panels with hidden cells, and the methods that predict those cells."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import get_test_data_directory, run_r
from gpviz.core.records import Records
from gpviz.mixed.multivariate import fit_multivariate
from gpviz.models.gblup import fit_kernel_blup

PANELS = {  # the share of cells that is hidden, and the line, environment and trait columns of a long table
    "wheat599": (0.5, None),
    "maize_drops": (0.7, ("Variety_ID", "Experiment", "grain.yield")),
    "wheat_htp": (0.5, None),
    "maize_eunam": (0.5, ("line", "site", "DMY")),
    "potato_met": (0.3, ("id", "env", "Yield.Mg.ha")),
    "soynam": (0.3, ("strain", "environ", "yield")),
}
_MIN_LINES = 15  # in an environment

_R_SCRIPT = """
read_matrix <- function(name, n) matrix(readBin(name, "double", file.size(name) / 8), n)
X <- read_matrix("features.bin", {line_count}); Y <- read_matrix("values.bin", {line_count}); Y[is.nan(Y)] <- NA
{setup}
set.seed(1)
seconds <- sum(system.time(predicted <- {call})[1:2])
writeBin(c(seconds, as.vector(predicted)), "predicted.bin")
"""
_R_PEERS = {
    "bWGR": ("library(bWGR)", "PEGS(Y, X, NNC = FALSE)$hat"),
    "BGLR": (
        "library(BGLR); K <- tcrossprod(X); K <- K / mean(diag(K))",
        'Multitrait(Y, list(list(K = K, model = "RKHS")), nIter = 3000, burnIn = 500, verbose = FALSE)$ETAHat',
    ),
}


@dataclass(frozen=True, eq=False)
class SparseTrial:
    """Centered features, their kernel, and a lines x environments table of mean values."""

    features: np.ndarray
    kernel: np.ndarray
    table: np.ndarray
    hidden_share: float

    def hide_cells(self, seed: int) -> np.ndarray:
        """Return `table` with NaN in a random `hidden_share` of each environment's cells."""
        rng, training = np.random.default_rng(seed), self.table.copy()
        for column in training.T:
            rows = np.flatnonzero(~np.isnan(column))
            column[rng.choice(rows, round(self.hidden_share * len(rows)), replace=False)] = np.nan
        return training

    def score_cells(self, training: np.ndarray, predicted: np.ndarray) -> float:
        """Return the mean over environments of the correlation in the hidden cells; 0 for constant predictions."""
        hidden = pd.DataFrame(np.where(np.isnan(training), self.table, np.nan))
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(hidden.corrwith(pd.DataFrame(predicted)).fillna(0).mean())


def load_trial(name: str) -> SparseTrial:
    """Load panel `name`. With more markers than lines, the features are all principal components."""
    directory, (hidden_share, columns) = get_test_data_directory() / "panels" / name, PANELS[name]
    genotypes = pd.read_csv(next(directory.glob("genotypes.csv*")), index_col=0, low_memory=False)
    genotypes = genotypes.select_dtypes("number").T if name == "potato_met" else genotypes
    genotypes = genotypes.fillna(2) if name == "soynam" else genotypes
    records = pd.read_csv(next(directory.glob("phenotypes*")))
    if columns is None:
        table = records.set_index(records.columns[0]).filter(like="yield")
    else:
        table = records.pivot_table(columns[2], columns[0], columns[1])
    table, genotypes = table.rename(index=str), genotypes.rename(index=str)
    table = table[table.index.isin(genotypes.index)].dropna(axis=1, thresh=_MIN_LINES).dropna(how="all")
    dosages = genotypes.to_numpy(dtype=float)[genotypes.index.get_indexer(table.index)]
    features = np.nan_to_num(dosages - np.nanmean(dosages, axis=0))
    kernel = features @ features.T
    if features.shape[1] > len(features):
        values, vectors = np.linalg.eigh(kernel)
        features = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9 * values[-1]]
    return SparseTrial(features, kernel / kernel.diagonal().mean(), table.to_numpy(), hidden_share)


def predict_multivariate(trial: SparseTrial, training: np.ndarray) -> np.ndarray:
    lines, environments = np.nonzero(~np.isnan(training))
    fit = fit_multivariate(trial.kernel, Records(lines, training[lines, environments], environments))
    return fit.breeding_values + fit.nonmarker_effects


def predict_separately(trial: SparseTrial, training: np.ndarray) -> np.ndarray:
    return np.column_stack([fit_kernel_blup(trial.kernel, Records.from_values(y)).prediction for y in training.T])


def predict_main_effect(trial: SparseTrial, training: np.ndarray) -> np.ndarray:
    means = pd.DataFrame(training - np.nanmean(training, axis=0)).mean(axis=1)
    return np.tile(fit_kernel_blup(trial.kernel, Records.from_values(means)).prediction[:, None], training.shape[1])


def run_in_process(
    predict: Callable[[SparseTrial, np.ndarray], np.ndarray], trial: SparseTrial, training: np.ndarray, directory: Path
) -> tuple[float, np.ndarray]:
    """Return the CPU seconds and the result of `predict`."""
    start = time.process_time()
    predicted = predict(trial, training)
    return time.process_time() - start, predicted


def run_peer(peer: str, trial: SparseTrial, training: np.ndarray, directory: Path) -> tuple[float, np.ndarray]:
    """Return the CPU seconds and the predictions of R package `peer`. Raise `RuntimeError` if it fails."""
    trial.features.T.tofile(directory / "features.bin")
    training.T.tofile(directory / "values.bin")
    setup, call = _R_PEERS[peer]
    run_r(_R_SCRIPT.format(line_count=len(training), setup=setup, call=call), directory)
    output = np.fromfile(directory / "predicted.bin")
    return float(output[0]), output[1:].reshape(training.T.shape).T


METHODS = {
    "mt-gblup": partial(run_in_process, predict_multivariate),
    "separate": partial(run_in_process, predict_separately),
    "main-effect": partial(run_in_process, predict_main_effect),
    **{peer: partial(run_peer, peer) for peer in _R_PEERS},
}
