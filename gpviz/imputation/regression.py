"""Imputation by regression on relatives: the BLUP of each marker's dosages from the kinship. It needs no map."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray
from gpviz.imputation.masking import compute_marker_means, find_dense_lines
from gpviz.runtime.progress import check_cancelled

_MAX_RANK = 600
_MAX_KINSHIP_MARKERS, _MAX_TUNING_MARKERS, _CHUNK_MARKERS = 10_000, 500, 1024
_VARIANCE_RATIOS = (0.03, 0.1, 0.3, 1.0, 3.0)
_MAX_ITERATIONS, _TOLERANCE = 40, 1e-4


@dataclass(frozen=True)
class KinshipRegression:
    """The leading eigenvalues and eigenvectors of a kinship with a mean diagonal of 1."""

    eigenvalues: FloatArray
    eigenvectors: FloatArray

    @classmethod
    def from_centered_calls(cls, centered: FloatArray) -> KinshipRegression:
        """Decompose the kinship of the markers x lines `centered`. A large one is decomposed in a random subspace."""
        factor = np.nan_to_num(centered[:: len(centered) // _MAX_KINSHIP_MARKERS + 1])
        factor *= np.sqrt(factor.shape[1] / (np.square(factor).sum() or 1))
        if factor.shape[1] <= _MAX_RANK:
            return cls(*np.linalg.eigh(factor.T @ factor))
        basis = np.random.default_rng(0).standard_normal((factor.shape[1], _MAX_RANK), np.float32)
        for _ in range(2):
            basis = np.linalg.qr(factor.T @ (factor @ basis)).Q
        scores = factor @ basis
        eigenvalues, rotation = np.linalg.eigh(scores.T @ scores)
        return cls(eigenvalues, basis @ rotation)

    def fill_missing(self, centered: FloatArray, variance_ratio: float) -> FloatArray:
        """Return `centered` with each NaN replaced by its conditional mean, given the rest of its row.

        The covariance of a row is the kinship plus `variance_ratio` times the identity. The conditional mean minimizes
        the quadratic form in its inverse, which conjugate gradients do for all rows at once.
        """
        shrunk = self.eigenvectors * (self.eigenvalues / (self.eigenvalues + variance_ratio))
        is_missing, values = np.isnan(centered), np.nan_to_num(centered)
        residual = (values @ shrunk) @ self.eigenvectors.T * is_missing
        direction, norms = residual.copy(), np.vecdot(residual, residual)[:, None]
        min_norm = _TOLERANCE * norms.sum()
        for _ in range(_MAX_ITERATIONS):
            check_cancelled()
            if norms.sum() <= min_norm:
                break
            product = direction - (direction @ shrunk) @ self.eigenvectors.T * is_missing
            step = norms / np.maximum(np.vecdot(direction, product)[:, None], 1e-20)
            values += step * direction
            residual -= step * product
            previous_norms, norms = norms, np.vecdot(residual, residual)[:, None]
            direction = residual + norms / np.maximum(previous_norms, 1e-20) * direction
        return values


def _regress_lines(centered: FloatArray, is_masked: BoolArray, is_kinship_marker: BoolArray) -> FloatArray:
    """Fill the missing values of `centered`, and replace those in `is_masked` with their predictions."""
    hidden = np.where(is_masked, np.nan, centered)
    regression = KinshipRegression.from_centered_calls(hidden[is_kinship_marker])
    rows = np.flatnonzero(is_masked.any(axis=1))
    rows = rows[:: len(rows) // _MAX_TUNING_MARKERS + 1]
    errors = [
        np.square(regression.fill_missing(hidden[rows], ratio) - centered[rows])[is_masked[rows]].sum()
        for ratio in _VARIANCE_RATIOS
    ]
    variance_ratio = _VARIANCE_RATIOS[np.argmin(errors) if len(rows) else -1]
    for start in range(0, len(hidden), _CHUNK_MARKERS):
        chunk = slice(start, start + _CHUNK_MARKERS)
        hidden[chunk] = regression.fill_missing(hidden[chunk], variance_ratio)
    return hidden


def regress_on_relatives(calls: FloatArray, is_masked: BoolArray, ploidy: int) -> FloatArray:
    """Return the markers x lines `calls` with predictions for those that are missing or in `is_masked`.

    Low-density lines are related to the others through the markers that they have.
    """
    means = compute_marker_means(np.where(is_masked, np.nan, calls), ploidy)
    centered, is_called = calls - means, ~np.isnan(calls)
    is_dense = find_dense_lines(is_called.sum(axis=0))
    centered[:, is_dense] = _regress_lines(centered[:, is_dense], is_masked[:, is_dense], np.ones(len(calls), bool))
    if not is_dense.all():
        call_counts = is_called[:, ~is_dense].sum(axis=1)
        centered = _regress_lines(centered, is_masked & ~is_dense, 2 * call_counts >= call_counts.max())
    centered += means
    return centered.clip(0, ploidy, out=centered)
