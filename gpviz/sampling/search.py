"""Greedy addition and exchange of training lines, to minimise a sum of prediction error variances."""

from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.sampling.tiled import add_product, get_symmetric_rows

SEARCH_BYTES_PER_PAIR = 16
"""The memory of one `ExchangeSearch` for each pair of candidates."""

_UPDATE_BATCH_SIZE = 64  # updates that are applied in one matrix product
_TIE_RATIO = 1 - 1e-9  # gains within this ratio are tied, so that rounding errors do not decide between duplicates


class _Update(NamedTuple):
    """The update H -= `scale` hh' and M -= hz' + zh'."""

    scale: float
    h: FloatArray
    z: FloatArray


class ExchangeSearch:
    """The state of a training set under additions and exchanges of candidate lines.

    H is the candidates' posterior covariance, G their covariance with the quantities to predict, and M = G'G. A record
    of line j lowers the summed error variance by M[j, j] / (H[j, j] + `variance_ratio`), so the two diagonals rank all
    candidates. Adding or removing a record is a rank-one update of H and a rank-two update of M. Updates are buffered
    and applied in batches, so one step costs O(n) times the batch size.

    `covariance` and `target_gram` are the initial H and M. Only their upper tiles are read, and both are overwritten.
    """

    def __init__(self, covariance: FloatArray, target_gram: FloatArray, variance_ratio: float) -> None:
        self._covariance, self._target_gram, self._variance_ratio = covariance, target_gram, variance_ratio
        self._record_variances = covariance.diagonal() + variance_ratio
        self._gram_diagonal = target_gram.diagonal().copy()
        self._selection_penalty = np.zeros(len(covariance))  # -inf for the selected lines
        self._h_buffer, self._z_buffer = np.empty((2, _UPDATE_BATCH_SIZE, len(covariance)))
        self._scale_buffer = np.empty(_UPDATE_BATCH_SIZE)
        self._pending_count = 0

    def find_best_candidate(self) -> int:
        """Return the index of the unselected line whose record would lower the error variance most."""
        return _find_first_maximum(self._gram_diagonal / self._record_variances + self._selection_penalty)

    def add_candidate(self, index: int) -> None:
        """Add the line at `index` to the training set."""
        self._apply_update(self._compute_update(index, self._variance_ratio))
        self._selection_penalty[index] = -np.inf

    def exchange_candidate(self, index: int) -> int:
        """Replace the selected line at `index` with the best unselected line, and return the new line's index.

        If no replacement lowers the error variance, the set is unchanged and `index` is returned.
        """
        removal = self._compute_update(index, -self._variance_ratio)
        gains = self._gram_diagonal - 2 * removal.z * removal.h
        gains /= self._record_variances - removal.scale * removal.h**2
        current_gain = gains[index]
        gains += self._selection_penalty
        replacement_index = _find_first_maximum(gains)
        if _TIE_RATIO * gains[replacement_index] <= max(current_gain, 0):
            return index
        self._apply_update(removal)
        self._selection_penalty[index] = 0
        self.add_candidate(replacement_index)
        return replacement_index

    def _compute_update(self, index: int, variance_ratio: float) -> _Update:
        """Compute the update that adds a record of line `index`, or removes it if `variance_ratio` is negative."""
        pending = slice(self._pending_count)
        h_rows, z_rows, scales = self._h_buffer[pending], self._z_buffer[pending], self._scale_buffer[pending]
        h = get_symmetric_rows(self._covariance, index, index + 1)[0] - (scales * h_rows[:, index]) @ h_rows
        m = (
            get_symmetric_rows(self._target_gram, index, index + 1)[0]
            - z_rows[:, index] @ h_rows
            - h_rows[:, index] @ z_rows
        )
        scale = 1 / (h[index] + variance_ratio)
        return _Update(scale, h, scale * m - scale**2 * m[index] / 2 * h)

    def _apply_update(self, update: _Update) -> None:
        """Apply `update` to the two diagonals and buffer it. Flush the buffers to H and M when they are full."""
        self._record_variances -= update.scale * update.h**2
        self._gram_diagonal -= 2 * update.z * update.h
        h_rows, z_rows, scales, row = self._h_buffer, self._z_buffer, self._scale_buffer, self._pending_count
        scales[row], h_rows[row], z_rows[row] = update
        self._pending_count += 1
        if self._pending_count == _UPDATE_BATCH_SIZE:
            add_product(self._covariance, -scales[:, None] * h_rows, h_rows, upper_only=True)
            add_product(self._target_gram, -np.vstack([h_rows, z_rows]), np.vstack([z_rows, h_rows]), upper_only=True)
            self._pending_count = 0


def _find_first_maximum(gains: FloatArray) -> int:
    """Return the first index whose element of `gains` ties with the maximum, within `_TIE_RATIO`."""
    max_gain = gains.max()
    return int((gains >= min(max_gain, _TIE_RATIO * max_gain)).argmax())
