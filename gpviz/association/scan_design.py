"""The terms of a scan's null model besides the kinship: fixed effects, weights and a random effect of groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.kernels.additive import take_rows
from gpviz.kernels.storage import Kernel, LowRankKernel
from gpviz.mixed.design import WeightedDesign
from gpviz.mixed.spectrum import Spectrum, decompose_kernel
from gpviz.mixed.two_stage import fit_two_stage

_MIN_VARIANCE_RATIO = 1e-4  # of the genetic to the group variance, which keeps the combined kernel finite


@dataclass(frozen=True, eq=False)
class ScanDesign:
    """The layout of the records that a scan tests.

    Attributes
    ----------
    line_indices : ndarray of int
        The scanned lines, in ascending order.
    records : Records
        The records, with their final weights. `records.line` indexes `line_indices`.
    group_factor : ndarray or None
        Scanned lines x groups. Its outer product is the covariance of the group effects, in units of the genetic
        variance.
    """

    line_indices: IntArray
    records: Records
    group_factor: FloatArray | None = None

    @classmethod
    def from_lines(cls, line_indices: IntArray, weights: FloatArray | None = None) -> Self:
        """Create the design with one record for each of the ascending `line_indices`."""
        weights = None if weights is None else weights / weights.mean()
        return cls(line_indices, Records(np.arange(len(line_indices)), np.zeros(len(line_indices)), weights=weights))

    @classmethod
    def from_records(cls, records: Records, kernel: Kernel) -> Self:
        """Create the design of the stage-2 `records`. GBLUP with `kernel` gives the weights and the group variance."""
        line_indices, level_index = np.unique(records.line, return_inverse=True)
        group_factor, weights = None, records.weights
        if records.group_term is not None or (weights is not None and records.error_variances is not None):
            fit = fit_two_stage(kernel, records)
            weights = fit.adjust_records().weights
            if fit.group_variance:
                genetic_variance = max(fit.genetic_variance, _MIN_VARIANCE_RATIO * fit.group_variance)
                group_factor = fit.group_factor[line_indices] / np.sqrt(genetic_variance)
        weights = None if weights is None else weights / weights.mean()
        records = replace(records, line=level_index, weights=weights, error_variances=None, group_term=None)
        return cls(line_indices, records, group_factor)

    @property
    def is_plain(self) -> bool:
        """Whether the null model is an intercept and the kinship, on one unweighted record for each line."""
        records = self.records
        terms = records.environment, records.weights, records.fixed_design, self.group_factor
        return all(term is None for term in terms) and np.array_equal(records.line, np.arange(len(self.line_indices)))

    @property
    def df(self) -> int:
        """The residual degrees of freedom of a marker's test."""
        return WeightedDesign.from_records(self.records).df - 1

    def add_group_covariance(self, kernel: Kernel) -> Kernel:
        """Return `kernel`, which is that of the scanned lines, plus the covariance of the group effects."""
        if self.group_factor is None:
            return kernel
        if isinstance(kernel, LowRankKernel):
            return LowRankKernel.from_factor(np.hstack([kernel.factor, self.group_factor]))
        return kernel + self.group_factor @ self.group_factor.T

    def decompose_kernel(self, kernel: Kernel) -> Spectrum:
        """Decompose `kernel`, a result of `add_group_covariance`, for the records."""
        return decompose_kernel(kernel, self.records.line, WeightedDesign.from_records(self.records))

    def take_record_rows(self, block: FloatArray) -> FloatArray:
        """Return each record's row of `block`, which is all lines x markers."""
        block = take_rows(block, self.line_indices)
        return block if self.is_plain else block[self.records.line]
