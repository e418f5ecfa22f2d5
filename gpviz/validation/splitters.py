"""Splitters, which divide phenotypic records into training rows and test rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpviz.core.arrays import IntArray
from gpviz.core.records import Records
from gpviz.errors import InputError, Unavailable, validate_integer
from gpviz.messages import Option

SPLIT_LABELS = {
    "random": "Random folds",
    "cv2": "Hidden cells (CV2)",
    "forward": "Forward by year",
    "groups": "Leave one group out",
}
RANDOM_SPLITS = ("random", "cv2")  # whose folds are repeated, and allow tests
MIN_TEST_LINES = 3  # the fewest for which a correlation is informative

type RowSplit = tuple[IntArray, IntArray]


class Splitter(ABC):
    """A sequence of splits of records into `(train_rows, test_rows)`.

    The rows index records, not lines, so a split may test a line in one environment and train on it in another.
    Each split is computed independently, so that the study engine can compute it on any worker.
    """

    bytes_per_line_pair: ClassVar[int] = 0
    """The working memory of `get_split`, for each entry of a lines x lines matrix."""

    @abstractmethod
    def get_n_splits(self) -> int:
        """Return the number of splits."""

    @abstractmethod
    def get_split(self, records: Records, index: int) -> RowSplit:
        """Return the training rows, in ascending order, and the test rows of split `index`, counted from 0."""

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        """Return the repeat and the fold of split `index`, both counted from 1."""
        return 1, index + 1

    def split(self, records: Records) -> Iterator[RowSplit]:
        """Yield `(train_rows, test_rows)` for each split."""
        for index in range(self.get_n_splits()):
            yield self.get_split(records, index)


@dataclass(frozen=True)
class RepeatedFolds:
    """Repeated K-fold splits of array rows, by scikit-learn's splitter protocol.

    The folds of a repeat do not depend on `repeats`.
    """

    folds: int = 5
    repeats: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        validate_integer("folds", self.folds, 2)
        validate_integer("repeats", self.repeats, 1)
        validate_integer("seed", self.seed, 0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `folds * repeats`."""
        return self.folds * self.repeats

    def validate_line_count(self, line_count: int) -> None:
        """Raise an error unless every fold of `line_count` lines has at least `MIN_TEST_LINES`."""
        min_count, folds, max_folds = 2 * MIN_TEST_LINES, self.folds, line_count // MIN_TEST_LINES
        if line_count < min_count:
            raise Unavailable(
                "too_few_phenotyped_lines",
                t"Cross-validation needs at least {min_count} phenotyped lines, but there are {line_count}. "
                t"Add phenotypes, or choose another trait or population.",
            )
        if folds > max_folds:
            raise InputError(
                "too_many_folds",
                t"{Option('folds')} is {folds:,}, but {line_count:,} phenotyped lines allow at most {max_folds:,} "
                t"folds, because a correlation needs three lines in each.",
            )

    def assign_folds(self, line_count: int, repeat_index: int) -> IntArray:
        """Return the fold index of each of `line_count` rows in one repeat. Both indices count from 0."""
        return np.random.default_rng([self.seed, repeat_index]).permutation(line_count) % self.folds

    def split(self, X: Sized, y: Any = None, groups: Any = None) -> Iterator[RowSplit]:
        """Yield the training rows and test rows of `X` for each fold, repeat by repeat."""
        self.validate_line_count(len(X))
        for repeat_index in range(self.repeats):
            fold_indices = self.assign_folds(len(X), repeat_index)
            for fold_index in range(self.folds):
                yield np.flatnonzero(fold_indices != fold_index), np.flatnonzero(fold_indices == fold_index)


@dataclass(frozen=True, eq=False)
class RandomFoldSplitter(Splitter):
    """Repeated K-fold splits of `line_indices`. Records of any other line are always in the training set."""

    line_indices: IntArray
    repeated_folds: RepeatedFolds

    def __post_init__(self) -> None:
        self.repeated_folds.validate_line_count(len(self.line_indices))

    def get_n_splits(self) -> int:
        return self.repeated_folds.get_n_splits()

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        repeat_index, fold_index = divmod(index, self.repeated_folds.folds)
        return repeat_index + 1, fold_index + 1

    def get_split(self, records: Records, index: int) -> RowSplit:
        repeat, fold = self.get_repeat_and_fold(index)
        fold_indices = self.repeated_folds.assign_folds(len(self.line_indices), repeat - 1)
        return hold_out_lines(records, self.line_indices[fold_indices == fold - 1])


@dataclass(frozen=True, eq=False)
class GroupSplitter(Splitter):
    """One split for each group of `line_indices`, in ascending order of `group_codes`, which holds out that group."""

    line_indices: IntArray
    group_codes: IntArray  # one for each of `line_indices`

    def __post_init__(self) -> None:
        if self.get_n_splits() < 2:
            raise Unavailable(
                "too_few_groups",
                t"Leaving one group out needs phenotyped lines in two or more groups. "
                t"Add a column of groups, or set the number of groups to infer.",
            )

    def get_n_splits(self) -> int:
        return len(np.unique(self.group_codes))

    def get_split(self, records: Records, index: int) -> RowSplit:
        return hold_out_lines(records, self.line_indices[self.group_codes == np.unique(self.group_codes)[index]])


@dataclass(frozen=True, eq=False)
class ForwardSplitter(Splitter):
    """One split, which trains on all of a scorer's `training_records` and tests `line_indices` in a later year."""

    line_indices: IntArray
    training_row_count: int
    fold: int

    def get_n_splits(self) -> int:
        return 1

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        return 1, self.fold

    def get_split(self, records: Records, index: int) -> RowSplit:
        return np.arange(self.training_row_count), locate_first_rows(records, self.line_indices)


def locate_first_rows(records: Records, line_indices: IntArray) -> IntArray:
    """Return the first row of each of `line_indices`, on which the line is scored. Each must have a record."""
    recorded_lines, first_rows = np.unique(records.line, return_index=True)
    return first_rows[np.searchsorted(recorded_lines, line_indices)]


def hold_out_lines(records: Records, test_lines: IntArray) -> RowSplit:
    """Split `records` so that `test_lines` are left out of every environment and tested on their first records.

    The records of the predicted environment come first. The test rows follow the order of `test_lines`.
    """
    return np.flatnonzero(~np.isin(records.line, test_lines)), locate_first_rows(records, test_lines)
