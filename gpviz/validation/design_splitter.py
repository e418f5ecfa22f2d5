"""The splitter of a design study, which selects the training lines with a sampler."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.records import Records
from gpviz.sampling.base import Sampler, create_rng, pick_lines_cached
from gpviz.sampling.pool import Pool
from gpviz.validation.splitters import RowSplit, Splitter, locate_first_rows


@dataclass(frozen=True, eq=False)
class CommonTestSet:
    """A random test set of `size` of `eligible_lines`, which every method shares within a realization."""

    eligible_lines: IntArray
    size: int
    seed: int

    def draw_lines(self, realization: int) -> IntArray:
        """Return the indices of the test lines of `realization`, counted from 1."""
        return create_rng(self.seed, realization, 0).permutation(self.eligible_lines)[: self.size]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSetSplitter(Splitter):
    """One split for each realization of a training-set method.

    The test lines are those of `common_test_set` or, if that is None, the targets outside the training set.
    """

    pool: Pool  # lines without records are excluded and are not targets
    source: Sampler | BoolArray  # the sampler, or the mask of a training set that the user supplied
    common_test_set: CommonTestSet | None
    is_targeted: bool = False  # whether the sampler is given the common test set as its targets
    realizations: int

    bytes_per_line_pair: ClassVar[int] = 24  # `best` and `cd` hold three lines x lines matrices

    def get_n_splits(self) -> int:
        return self.realizations

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        return index + 1, 1

    def get_split(self, records: Records, index: int) -> RowSplit:
        if self.common_test_set is None:
            train_mask = self._select_training_lines(self.pool, index)
            test_mask = self.pool.target_mask & ~train_mask
        else:
            test_mask = np.zeros_like(self.pool.target_mask)
            test_mask[self.common_test_set.draw_lines(index + 1)] = True
            train_mask = self._select_training_lines(self._exclude_test_lines(test_mask), index)
        return np.flatnonzero(train_mask[records.line]), locate_first_rows(records, np.flatnonzero(test_mask))

    def _exclude_test_lines(self, test_mask: BoolArray) -> Pool:
        """Return the pool without the test lines. An untargeted sampler gets the remaining targets as its targets."""
        exclude_mask = self.pool.exclude_mask | test_mask
        target_mask = test_mask if self.is_targeted else self.pool.target_mask & ~test_mask
        return replace(
            self.pool, exclude_mask=exclude_mask, target_mask=target_mask if target_mask.any() else ~exclude_mask
        )

    def _select_training_lines(self, pool: Pool, index: int) -> BoolArray:
        if not isinstance(self.source, Sampler):
            return self.source
        train_mask = np.zeros_like(pool.target_mask)
        train_mask[pick_lines_cached(self.source, pool, index)] = True
        return train_mask
