"""The restricted likelihood of a block-diagonal covariance plus a low-rank part, and its derivatives.

The covariance is V = sum(t_k V_k) + Z diag(d) Z'. Each V_k is block diagonal, which covers dense kernels (one block),
one kernel after rotation by its eigenvectors (blocks of size 1), and several traits after that rotation (one block
for each line). Each column of Z has its own variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.runtime.progress import check_cancelled

_MAX_DIRECT_INVERSE_SIZE = 64


@dataclass(frozen=True, eq=False)
class BlockSystem:
    """The response, fixed effects and covariance matrices of a model, with the records arranged in blocks."""

    y: FloatArray  # blocks x size
    design: FloatArray  # blocks x size x p, of full column rank
    matrices: Sequence[FloatArray]  # each V_k: blocks x size x size, or blocks x size if it is diagonal
    features: FloatArray | None = None  # Z: blocks x size x q

    def compute_likelihood_constant(self) -> float:
        """Compute the terms of the contrasts' log density that do not depend on the coefficients."""
        design = self.design.reshape(self.y.size, self.design.shape[2])
        return float(np.linalg.slogdet(design.T @ design)[1] - (self.y.size - design.shape[1]) * np.log(2 * np.pi)) / 2


class BlockEvaluation:
    """A `BlockSystem` at the `coefficients` (t, d). If V is not positive definite, `log_likelihood` is -inf.

    With R the block-diagonal part, W = [X, Z sqrt(d)] and C = W'R⁻¹W + diag(0, I) = LL', the REML projector is
    P = R⁻¹ - HH' with H = R⁻¹W L'⁻¹, and log|V| + log|X'V⁻¹X| = log|R| + log|C|.
    """

    def __init__(self, system: BlockSystem, coefficients: FloatArray) -> None:
        self._system = system
        n_blocks, size, n_fixed = system.design.shape
        covariance, diagonal = np.zeros((n_blocks, size, size)), np.arange(size)
        for coefficient, matrix in zip(coefficients, system.matrices, strict=False):
            if matrix.ndim == 2:
                covariance[:, diagonal, diagonal] += coefficient * matrix
            else:
                covariance += coefficient * matrix
        W = system.design
        if system.features is not None:
            W = np.concatenate([W, system.features * np.sqrt(coefficients[len(system.matrices) :])], axis=2)
        try:
            self._inverse, log_determinant = _invert_blocks(covariance)
            weighted = _multiply_blocks(self._inverse, W).reshape(n_blocks * size, -1)
            C = W.reshape(weighted.shape).T @ weighted + np.diag(np.arange(W.shape[2]) >= n_fixed)
            factor = np.linalg.cholesky(C)
        except np.linalg.LinAlgError:
            self.log_likelihood = -np.inf
            return
        self._H = weighted @ np.linalg.inv(factor).T
        self.dual_coefficients = self._apply_projector(system.y[:, :, None])[:, :, 0]
        log_determinant += 2 * np.log(factor.diagonal()).sum()
        self.log_likelihood = -float(log_determinant + np.vdot(system.y, self.dual_coefficients)) / 2

    def _apply_projector(self, columns: FloatArray) -> FloatArray:
        correction = self._H @ (self._H.T @ columns.reshape(len(self._H), -1))
        return _multiply_blocks(self._inverse, columns) - correction.reshape(columns.shape)

    def compute_derivatives(self) -> tuple[FloatArray, FloatArray]:
        """Compute the score, (y'P V_k Py - tr(P V_k)) / 2, and the average information, y'P V_k P V_l Py / 2."""
        H, duals = self._H.reshape(*self.dual_coefficients.shape, -1), self.dual_coefficients[:, :, None]
        projector_blocks = self._inverse - H @ H.transpose(0, 2, 1)
        traces, variate_parts = [], []
        for matrix in self._system.matrices:
            is_diagonal = matrix.ndim == 2
            traces.append(np.vdot(projector_blocks.diagonal(0, 1, 2) if is_diagonal else projector_blocks, matrix))
            variate_parts.append(matrix[:, :, None] * duals if is_diagonal else _multiply_blocks(matrix, duals))
        if (features := self._system.features) is not None:
            traces.extend((features * self._apply_projector(features)).sum(axis=(0, 1)))
            variate_parts.append(features * (features * duals).sum(axis=(0, 1)))
        working_variates = np.concatenate(variate_parts, axis=2)
        flattened = working_variates.reshape(len(self._H), -1)
        information = flattened.T @ self._apply_projector(working_variates).reshape(flattened.shape) / 2
        return (duals.ravel() @ flattened - traces) / 2, information


def _multiply_blocks(blocks: FloatArray, columns: FloatArray) -> FloatArray:
    return blocks * columns if blocks.shape[1] == 1 else blocks @ columns


def _invert_blocks(blocks: FloatArray) -> tuple[FloatArray, float]:
    """Return the inverses of the positive definite `blocks`, and the sum of their log determinants.

    Recursive partitioning puts nearly all the work in matrix products, which is several times faster than
    `np.linalg.inv` and allows cancellation.
    """
    size = blocks.shape[1]
    if size == 1:
        if not (blocks > 0).all():
            raise np.linalg.LinAlgError("a block is not positive definite")
        return 1 / blocks, float(np.log(blocks).sum())
    if len(blocks) == 1 and size <= _MAX_DIRECT_INVERSE_SIZE:
        return np.linalg.inv(blocks), 2 * float(np.log(np.linalg.cholesky(blocks[0]).diagonal()).sum())
    check_cancelled()
    top, bottom = slice(size // 2), slice(size // 2, None)
    top_inverse, top_log_determinant = _invert_blocks(blocks[:, top, top])
    regression = _multiply_blocks(top_inverse, blocks[:, top, bottom])
    schur_inverse, schur_log_determinant = _invert_blocks(
        blocks[:, bottom, bottom] - blocks[:, bottom, top] @ regression
    )
    inverse = np.empty_like(blocks)
    inverse[:, bottom, bottom] = schur_inverse
    inverse[:, top, bottom] = off_diagonal = -regression @ schur_inverse
    inverse[:, bottom, top] = off_diagonal.transpose(0, 2, 1)
    inverse[:, top, top] = top_inverse - off_diagonal @ regression.transpose(0, 2, 1)
    return inverse, top_log_determinant + schur_log_determinant
