"""One Gibbs sweep of BayesA and BayesB, against BGLR and JanusX; and a random forest, against scikit-learn's.

gpviz is timed over the folds of a cross-validation, set-up included. A peer fits the first fold, set-up excluded.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
lazy from sklearn.ensemble import RandomForestRegressor

import gpviz
from benchmarks.harness import Comparison, find_peer_program, get_test_data_directory, measure_time, run_process, run_r
from gpviz.models.base import Records
from gpviz.models.bayes import BayesA, BayesB
from gpviz.models.forest import Forest
from gpviz.transforms.features import Features, build_features

FOLDS, CHAINS, BURN_IN, SWEEPS, TREES = 5, 2, 100, 300, 60

# Each peer prints the seconds of a sweep, then the held-out predictions from each of two seeds.
BGLR = """
library(BGLR)
y <- as.numeric(readLines("y.txt"))
X <- matrix(readBin("x.bin", "double", file.size("x.bin") / 8), nrow = length(y))
terms <- list(list(X = X[!is.na(y), ], model = "{model}", probIn = 0.1, counts = 10))
fit <- function(n) BGLR(y[!is.na(y)], ETA = terms, nIter = n, burnIn = n %/% 5, thin = 1, verbose = FALSE)
set.seed(1)
setup <- system.time(fit(10))[["elapsed"]]
whole <- system.time(m <- fit({sweeps} + 10))[["elapsed"]]
again <- system.time(other <- fit({sweeps} + 10))[["elapsed"]]
cat((min(whole, again) - setup) / {sweeps}, X[is.na(y), ] %*% cbind(m$ETA[[1]]$b, other$ETA[[1]]$b))
"""
JANUSX = """
import time
import numpy as np
lazy from sklearn.ensemble import RandomForestRegressor
from janusx.pyBLUP.bayes import {model}
y = np.loadtxt("y.txt")
x, known = np.fromfile("x.bin").reshape(-1, len(y)), ~np.isnan(y)
training = np.ascontiguousarray(x[:, known])
def fit(n, seed):
    start = time.perf_counter()
    effects = {model}(y[known], training, n_iter=n, burnin=n // 5, prob_in=0.1, counts=10, seed=seed)[0]
    return time.perf_counter() - start, effects.ravel() @ x[:, ~known]
setup, (whole, first), (again, second) = fit(10, 1)[0], fit({sweeps} + 10, 1), fit({sweeps} + 10, 2)
print((min(whole, again) - setup) / {sweeps}, *first, *second)
"""


def run(directory: Path) -> Iterator[Comparison]:
    panels = get_test_data_directory() / "panels"
    rice = gpviz.load(
        panels / "rice44k/rice.bed", phenotypes=panels / "rice44k/phenotypes.csv", min_maf=0.05, max_missing=0.05
    )
    maize = gpviz.load(panels / "maize_drops/genotypes.csv.gz", phenotypes=panels / "maize_drops/phenotypes.csv")
    for name, data, trait in (("rice", rice, "Plant height"), ("maize", maize, None)):
        values = gpviz.line_values(data, trait).dropna()
        data = gpviz.subset(data, values.index)
        fold = np.random.default_rng(0).permutation(len(values)) % FOLDS
        sets = [Records.from_values(values).select_lines(np.flatnonzero(fold != k), k) for k in range(FOLDS)]
        features = build_features(data.genotypes)
        x = features.build_matrix()
        (x - x[fold != 0].mean(axis=0)).T.tofile(directory / "x.bin")
        np.savetxt(directory / "y.txt", np.where(fold == 0, np.nan, values))
        description = f"{name}, {len(sets[0])} x {features.n_features:,}"
        yield from _compare_sweeps(directory, description, features, sets, fold == 0)
        if name == "rice":
            yield _compare_forest(description, features, sets[0], fold == 0)


def _compare_sweeps(
    directory: Path, description: str, features: Features, sets: list[Records], held_out: np.ndarray
) -> Iterator[Comparison]:
    for model in (BayesA(), BayesB(inclusion_prior=(2, 10))):
        name = type(model).__name__
        next(model.set_params(sweeps=10, r2=0.5, chains=CHAINS).fit_sets(features, sets[:1]))  # loads the compiled code
        model.set_params(sweeps=SWEEPS, burn_in=BURN_IN)
        seconds, fits = measure_time(lambda model=model: list(model.fit_sets(features, sets)), repeats=1)
        sweep_seconds = seconds / (FOLDS * CHAINS * (BURN_IN + SWEEPS))
        fields = {"model": name, "sweeps": BURN_IN + SWEEPS}
        outputs = {
            ("BGLR", 4, 10): run_r(BGLR.format(**fields), directory),
            ("JanusX", 2, None): run_process(
                [find_peer_program("python"), "-c", JANUSX.format(**fields)], directory
            ).output,
        }
        for (peer, required, goal), output in outputs.items():
            peer_seconds, *peer_predictions = map(float, output.split())
            agreement = _check_agreement(fits[0].prediction[held_out], *np.reshape(peer_predictions, (2, -1)))
            yield Comparison(
                f"{name}, one sweep ({description})", peer, sweep_seconds, peer_seconds, *agreement, required, goal
            )


def _compare_forest(description: str, features: Features, records: Records, held_out: np.ndarray) -> Comparison:
    next(Forest(trees=1).fit_sets(features, [records]))
    seconds, fit = measure_time(lambda: next(Forest(trees=TREES).fit_sets(features, [records])), repeats=2)
    x = features.build_matrix(np.float32)
    peer = RandomForestRegressor(TREES, max_features=1 / 3, min_samples_split=6, random_state=np.random.RandomState(0))
    runs = [
        measure_time(lambda: peer.fit(x[records.line], records.y).predict(x[held_out]), repeats=1) for _ in range(2)
    ]
    peer_seconds, agreement = (
        min(runs[0][0], runs[1][0]),
        _check_agreement(fit.prediction[held_out], runs[0][1], runs[1][1]),
    )
    return Comparison(f"RF, {TREES} trees ({description})", "scikit-learn", seconds, peer_seconds, *agreement)


def _check_agreement(predictions: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[str, bool]:
    """Compare `predictions` with the peer's, allowing for the Monte Carlo error between two of its runs."""
    matrix = np.corrcoef([predictions, first, second])
    r, peer_r = matrix[0, 1:].mean(), matrix[1, 2]
    return f"held-out predictions correlate at {r:.3f}; the peer's two seeds at {peer_r:.3f}", bool(r >= peer_r - 0.02)
