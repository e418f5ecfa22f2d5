"""The realizations of one sampler in `training_distances`, their Monte Carlo errors, and the rule for stopping."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import check_cancelled
from gpviz.sampling.base import Sampler, pick_lines_cached
from gpviz.sampling.pool import Pool
from gpviz.structure.ibs import compute_distance_matrix

MIN_REALIZATIONS = 5
MAX_REALIZATIONS = 100
MAX_DISTANCE_ERROR = 0.005
"""The standard error of the mean distance, as a fraction of that mean, at which sampling stops."""

MAX_SHARE_ERROR = 0.01
"""The standard error of each group's share of the training set at which sampling stops."""


class Draw(NamedTuple):
    """The coverage of one training set."""

    distances: FloatArray  # from each unselected target to the nearest selected line
    group_counts: IntArray  # the number of lines selected from each group


@dataclass(frozen=True, eq=False)
class CoverageDraws:
    """The training sets that have been drawn with `sampler` so far, in order of realization."""

    sampler: Sampler
    draws: tuple[Draw, ...] = ()

    def append_draws(self, draws: list[Draw]) -> Self:
        """Return a copy with the next `draws`."""
        return type(self)(self.sampler, (*self.draws, *draws))

    @property
    def group_counts(self) -> IntArray:
        """The number of selected lines, of shape (realizations, groups)."""
        return np.array([draw.group_counts for draw in self.draws])

    def compute_group_errors(self) -> FloatArray:
        """Return the standard error of the mean number of lines selected from each group."""
        return self._compute_standard_errors(self.group_counts)

    def compute_mean_distance(self) -> tuple[float, float]:
        """Return the pooled mean distance and its standard error, or NaN for both if no target was left unselected."""
        totals, counts = np.array([(draw.distances.sum(), len(draw.distances)) for draw in self.draws]).T
        if not counts.any():
            return math.nan, math.nan
        mean = totals.sum() / counts.sum()
        return mean, float(self._compute_standard_errors((totals - mean * counts) / counts.mean()))

    def plan_next_realizations(self, requested_count: int | None) -> range:
        """Return the realizations to draw in the next round, which is empty once sampling is complete.

        Sampling continues to `requested_count`, or for None until the errors are within their limits. A round at most
        doubles the count.
        """
        count = len(self.draws)
        if self.sampler.is_deterministic or not count:
            return range(count, 1)
        target_count = self._estimate_required_count() if requested_count is None else requested_count
        return range(count, min(target_count, max(2 * count, MIN_REALIZATIONS)))

    def _estimate_required_count(self) -> int:
        if len(self.draws) < MIN_REALIZATIONS:
            return MIN_REALIZATIONS
        mean, standard_error = self.compute_mean_distance()
        error_ratio = self.compute_group_errors().max() / self.sampler.size / MAX_SHARE_ERROR
        if mean > 0:
            error_ratio = max(error_ratio, standard_error / mean / MAX_DISTANCE_ERROR)
        return min(math.ceil(len(self.draws) * error_ratio**2), MAX_REALIZATIONS)

    def _compute_standard_errors(self, values: np.ndarray) -> FloatArray:
        """Return the standard errors of the means over axis 0: 0 if deterministic, and NaN for one random draw."""
        if len(values) == 1:
            return np.full(values.shape[1:], 0.0 if self.sampler.is_deterministic else np.nan)
        return values.std(axis=0, ddof=1) / math.sqrt(len(values))


@cached
def draw_training_sets(sampler: Sampler, pool: Pool, start: int, stop: int) -> list[Draw]:
    """Draw realizations `start` to `stop` from `pool`, and measure the coverage of each."""
    distances, draws = compute_distance_matrix(pool.genotypes), []
    for realization in range(start, stop):
        check_cancelled()
        # The first realization is shared with `design`.
        train_indices = sampler.pick_lines(pool, realization) if realization else pick_lines_cached(sampler, pool)
        is_unselected_target = pool.target_mask.copy()
        is_unselected_target[train_indices] = False
        group_counts = np.bincount(pool.group_codes[train_indices], minlength=pool.group_codes.max() + 1)
        draws.append(Draw(distances[train_indices].min(axis=0)[is_unselected_target], group_counts))
    return draws
