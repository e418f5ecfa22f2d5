"""What lines without genotypes, such as check varieties, show about the differences between environments."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class EnvironmentLinks:
    """The normal equations `precision @ intercepts = scores` of linking lines, with the lines' own effects absorbed.

    Rows are environment codes. The precision is in units of the records' weights.
    """

    precision: FloatArray
    scores: FloatArray

    @classmethod
    def from_records(cls, line: IntArray, environment: IntArray, y: FloatArray, weights: FloatArray, size: int) -> Self:
        """Create the equations of `size` environments from records with at most one for each line and environment."""
        table = np.zeros((line.max() + 1, size))
        table[line, environment] = weights
        line_weights = table.sum(axis=1)
        deviations = y - (np.bincount(line, weights * y) / line_weights)[line]
        precision = np.diag(table.sum(axis=0)) - (table.T / line_weights) @ table
        return cls(precision, np.bincount(environment, weights * deviations, size))

    def decompose_contrasts(self, codes: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return orthonormal combinations of the intercepts of `codes` as columns, with their precisions and estimates.

        The other intercepts are absorbed. Both values are 0 for a combination that the links cannot estimate.
        """
        others = np.setdiff1d(np.arange(len(self.scores)), codes)
        inverse = np.linalg.pinv(self.precision[np.ix_(others, others)], rtol=1e-9, hermitian=True)
        regression = self.precision[np.ix_(codes, others)] @ inverse
        precision = self.precision[np.ix_(codes, codes)] - regression @ self.precision[np.ix_(others, codes)]
        precisions, vectors = np.linalg.eigh(precision)
        is_estimable = precisions > 1e-8 * self.precision.max()
        scores = (self.scores[codes] - regression @ self.scores[others]) @ vectors
        return vectors, precisions * is_estimable, np.divide(scores, precisions, out=0 * scores, where=is_estimable)
