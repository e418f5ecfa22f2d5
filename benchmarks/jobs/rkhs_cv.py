"""RKHS on five folds, its bandwidth chosen from 39 by GCV in each, against rrBLUP."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.folds import Problem, iter_problems
from benchmarks.harness import Comparison, measure_time
from gpviz.models.rkhs import RKHS

_RRBLUP = """
library(rrBLUP)
D <- outer(diag(K), diag(K), "+") - 2 * K
D <- D / max(D)
predict_fold <- function(train, test) {
  least <- Inf
  for (theta in (1:39) / 40) {
    fit <- mixed.solve(y[train], K = exp(-D[train, train] / theta^2), return.Hinv = TRUE)
    weights <- fit$Hinv %*% (y[train] - c(fit$beta))
    gcv <- sum(weights^2) / (sum(diag(fit$Hinv)) - sum(rowSums(fit$Hinv)^2) / sum(fit$Hinv))^2
    if (gcv < least) {
      least <- gcv
      best <- c(fit$beta) + exp(-D[test, train] / theta^2) %*% weights
    }
  }
  best
}
"""


def _predict_folds(problem: Problem) -> np.ndarray:
    return problem.collect_test_predictions(
        RKHS(tuning="gcv").fit_kernel(problem.kernel, records) for records in problem.build_training_sets()
    )


def run(directory: Path) -> Iterator[Comparison]:
    for problem in iter_problems(repeats=1):
        seconds, actual = measure_time(lambda p=problem: _predict_folds(p), repeats=3)
        peer_seconds, expected = problem.run_in_r(_RRBLUP, directory, runs=1)
        max_difference = np.abs(actual - expected).max()
        job = f"RKHS 5-fold on {problem.name}, 39 bandwidths"
        yield Comparison(
            job,
            "rrBLUP",
            seconds,
            peer_seconds,
            f"predictions within {max_difference:.0e} SD",
            max_difference < 1e-3,
            5,
            15,
        )
