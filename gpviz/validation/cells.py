"""Validation on line x environment cells: CV2, and the training cells of a multivariate model under other splits."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.models.base import Fit
from gpviz.validation.ability import compute_ability
from gpviz.validation.scoring import Scorer
from gpviz.validation.splitters import MIN_TEST_LINES, RepeatedFolds, RowSplit, Splitter


@dataclass(frozen=True, eq=False)
class CellFoldSplitter(Splitter):
    """Repeated K-fold splits of cells, in which each environment is divided evenly among the folds."""

    cell_index: IntArray  # for each record; it does not depend on the order of lines in the files
    cell_environments: IntArray  # for each cell
    repeated_folds: RepeatedFolds

    def __post_init__(self) -> None:
        self.repeated_folds.validate_line_count(int(np.bincount(self.cell_environments).max()))

    @classmethod
    def from_records(cls, records: Records, line_ranks: IntArray, repeated_folds: RepeatedFolds) -> CellFoldSplitter:
        """Create the splitter of `records`. `line_ranks` orders the lines of the features by their IDs."""
        keys = records.index_environments() * len(line_ranks) + line_ranks[records.line]
        cells, cell_index = np.unique(keys, return_inverse=True)
        return cls(cell_index, cells // len(line_ranks), repeated_folds)

    def get_n_splits(self) -> int:
        return self.repeated_folds.get_n_splits()

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        repeat_index, fold_index = divmod(index, self.repeated_folds.folds)
        return repeat_index + 1, fold_index + 1

    def get_split(self, records: Records, index: int) -> RowSplit:
        repeat, fold = self.get_repeat_and_fold(index)
        keys = np.random.default_rng([self.repeated_folds.seed, repeat - 1]).random(len(self.cell_environments))
        positions = np.lexsort((keys, self.cell_environments)).argsort()
        is_test = (positions % self.repeated_folds.folds == fold - 1)[self.cell_index]
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)


@dataclass(frozen=True, eq=False)
class CellTrainingSplitter(Splitter):
    """The test rows of `splitter`, with training rows that index a scorer's `training_records` of cells."""

    splitter: Splitter
    cell_lines: IntArray
    is_secondary: BoolArray  # the cells that are kept for test lines, as they would be for candidates

    def get_n_splits(self) -> int:
        return self.splitter.get_n_splits()

    def get_repeat_and_fold(self, index: int) -> tuple[int, int]:
        return self.splitter.get_repeat_and_fold(index)

    def get_split(self, records: Records, index: int) -> RowSplit:
        test_rows = self.splitter.get_split(records, index)[1]
        return np.flatnonzero(self.is_secondary | ~np.isin(self.cell_lines, records.line[test_rows])), test_rows


@dataclass(frozen=True, eq=False)
class CellScorer(Scorer):
    """Scores `Fit.cell_values` by the mean of the correlations within environments, weighted by their test cells.

    `true_values` is lines x environments.
    """

    environment_names: tuple[str, ...] = ()

    def select_test_predictions(self, fit: Fit, test_rows: IntArray) -> Fit:
        lines, environments = self.records.line[test_rows], self.records.index_environments()[test_rows]
        values = pd.DataFrame(fit.cell_values).reindex(
            index=range(len(fit.prediction)), columns=range(len(self.environment_names))
        )
        offsets = (self.records.y - self.observed_values)[test_rows]
        return replace(fit, prediction=values.to_numpy(dtype=float)[lines, environments] - offsets, cell_values=None)

    def _adjust_columns(self, test_set: Records, *columns: FloatArray) -> list[FloatArray]:
        return [_standardize_values(test_set, column) for column in super()._adjust_columns(test_set, *columns)]

    def _compute_accuracy(self, test_set: Records, predicted: FloatArray) -> float:
        if self.true_values is None:
            return np.nan
        true_values = self.true_values[test_set.line, test_set.environment]
        return compute_ability(*(_standardize_values(test_set, values) for values in (true_values, predicted)))


def _standardize_values(records: Records, values: FloatArray) -> FloatArray:
    """Return z-scores within each environment; 0 where it has constant values or fewer than `MIN_TEST_LINES`."""
    index = records.index_environments()
    counts = np.bincount(index)
    deviations = values - (np.bincount(index, values) / counts)[index]
    sds = np.sqrt(np.bincount(index, deviations**2) / counts)
    is_informative = (counts >= MIN_TEST_LINES) & (sds > 1e-12 * np.abs(values).max())
    return deviations / np.where(is_informative, sds, np.inf)[index]
