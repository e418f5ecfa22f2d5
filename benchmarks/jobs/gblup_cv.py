"""GBLUP by REML on 5 x 10 folds, given the kernel, against gaston and rrBLUP.

The weighted job gives gpviz the error variances of one to four plots for each line. gaston has no weights.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.folds import Problem, iter_problems
from benchmarks.harness import Comparison, measure_time
from gpviz.core.records import Records
from gpviz.mixed.two_stage import fit_two_stage
from gpviz.models.gblup import fit_kernel_blup_batch

_GASTON = """
suppressMessages(library(gaston))
predict_fold <- function(train, test) {{
  fit <- {fit}
  fit$BLUP_beta + fit$tau * K[test, train] %*% fit$Py
}}
"""
_GASTON_FITS = {
    "lmm.aireml": "lmm.aireml(y[train], K = K[train, train], verbose = FALSE)",
    "lmm.diago": "lmm.diago(y[train], eigenK = eigen(K[train, train], symmetric = TRUE), verbose = FALSE)",
}
_RRBLUP = """
library(rrBLUP)
scaled <- 100 * K  # the same model, but rrBLUP's tolerance for lambda is absolute
predict_fold <- function(train, test) {
  fit <- mixed.solve(replace(y, test, NA), K = scaled)
  c(fit$beta) + fit$u[test]
}
"""


def compare_weighted_job(problem: Problem, peer: str, peer_seconds: float) -> Comparison:
    """Time stage-2 GBLUP with known error variances, and check its first five folds against joint REML."""
    plot_counts = np.random.default_rng(0).integers(1, 5, len(problem.y))
    records = Records.from_values(problem.y).with_error_variances(0.3 / plot_counts)
    training_sets = [records.select_rows(train) for train, _ in problem.splits]
    seconds, actual = measure_time(
        lambda: problem.collect_test_predictions(fit_kernel_blup_batch(problem.kernel, training_sets))
    )
    expected = np.concatenate(
        [
            fit_two_stage(problem.kernel, records.select_rows(train)).predict()[test]
            for train, test in problem.splits[:5]
        ]
    )
    correlation = np.corrcoef(actual[: len(expected)], expected)[0, 1]
    job = f"Weighted GBLUP 5 x 10 CV on {problem.name}, kernel given"
    check = f"correlation of {correlation:.4f} with joint REML"
    return Comparison(job, f"{peer}, unweighted", seconds, peer_seconds, check, correlation > 0.99, 3, 6)


def run(directory: Path) -> Iterator[Comparison]:
    for problem in iter_problems(repeats=10):
        seconds, actual = measure_time(
            lambda p=problem: p.collect_test_predictions(fit_kernel_blup_batch(p.kernel, p.build_training_sets()))
        )
        gaston = {
            name: problem.run_in_r(_GASTON.format(fit=fit), directory, runs=3) for name, fit in _GASTON_FITS.items()
        }
        fastest = min(gaston, key=lambda name: gaston[name][0])
        yield compare_weighted_job(problem, f"gaston {fastest}", gaston[fastest][0])
        for peer, (peer_seconds, expected), targets in (
            (f"gaston {fastest}", gaston[fastest], (3, 6)),
            ("rrBLUP", problem.run_in_r(_RRBLUP, directory, runs=2), ()),
        ):
            max_difference = np.abs(actual - expected).max()
            job = f"GBLUP 5 x 10 CV on {problem.name}, kernel given"
            yield Comparison(
                job,
                peer,
                seconds,
                peer_seconds,
                f"predictions within {max_difference:.0e} SD",
                max_difference < 1e-4,
                *targets,
            )
