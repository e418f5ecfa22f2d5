"""One kernel, trait and set of folds, given alike to gpviz and to a peer in R."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gpviz
from benchmarks.harness import get_test_data_directory, run_r
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.models.base import Fit, Records
from gpviz.validation.splitters import RepeatedFolds

_R_TEMPLATE = """
y <- readBin("y.bin", "double", 1e6); n <- length(y)
K <- matrix(readBin("K.bin", "double", n * n), n)
tests <- lapply(strsplit(readLines("tests.txt"), " "), as.integer)
{define}
seconds <- Inf
for (run in 1:{runs}) {{
  seconds <- min(seconds, system.time(found <- lapply(tests, function(h) predict_fold(-h, h)))[["elapsed"]])
}}
writeBin(c(seconds, unlist(found)), "found.bin")
"""


@dataclass(frozen=True)
class Problem:
    name: str
    kernel: np.ndarray
    y: np.ndarray  # scaled to unit variance
    splits: list[tuple[np.ndarray, np.ndarray]]

    def build_training_sets(self) -> list[Records]:
        return [Records(train, self.y[train]) for train, _ in self.splits]

    def collect_test_predictions(self, fits: Iterator[Fit]) -> np.ndarray:
        """Concatenate the predictions of all test folds."""
        return np.concatenate([fit.prediction[test] for fit, (_, test) in zip(fits, self.splits, strict=True)])

    def run_in_r(self, definition: str, directory: Path, runs: int) -> tuple[float, np.ndarray]:
        """Return the minimum time and the predictions of R's `predict_fold(train, test)`, given its `definition`."""
        self.y.tofile(directory / "y.bin")
        self.kernel.tofile(directory / "K.bin")
        (directory / "tests.txt").write_text("".join(f"{' '.join(map(str, test + 1))}\n" for _, test in self.splits))
        run_r(_R_TEMPLATE.format(define=definition, runs=runs), directory)
        output = np.fromfile(directory / "found.bin")
        return output[0], output[1:]


def iter_problems(repeats: int) -> Iterator[Problem]:
    """Yield five-fold problems on rice, and on a maize panel that was not used for tuning."""
    rice, maize = get_test_data_directory() / "panels" / "rice44k", get_test_data_directory() / "panels" / "maize_mdp"
    for name, genotypes, phenotypes in (
        ("rice", rice / "rice.bed", rice / "phenotypes.csv"),
        ("maize_mdp", maize / "mdp_genotype.hmp.txt", maize / "mdp_traits.txt"),
    ):
        data = gpviz.load(genotypes, phenotypes=phenotypes)
        values = gpviz.line_values(data).to_numpy()
        phenotyped_indices = np.flatnonzero(~np.isnan(values))
        kernel, y = (
            compute_kinship_matrix(data.genotypes)[np.ix_(phenotyped_indices, phenotyped_indices)],
            values[phenotyped_indices],
        )
        yield Problem(name, kernel, y / y.std(), list(RepeatedFolds(5, repeats).split(y)))
