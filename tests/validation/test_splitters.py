"""The splitters, and the engine on a splitter that is not built in."""

import numpy as np
import pytest

import gpviz
from gpviz.core.records import Records
from gpviz.models.gblup import GBLUP, fit_kernel_blup
from gpviz.transforms.features import build_features
from gpviz.validation.engine import Study
from gpviz.validation.scoring import Scorer
from gpviz.validation.splitters import GroupSplitter, RandomFoldSplitter, RepeatedFolds, Splitter
from gpviz.validation.tasks import FitTask, Split
from tests.support import simulate_panel

# 30 lines in each of two environments.
RECORDS = Records(np.tile(np.arange(30), 2), np.arange(60.0), environment=np.repeat([0, 1], 30))


def test_each_repeat_tests_every_row_once_in_balanced_folds():
    splits = list(RepeatedFolds(4, 3, seed=2).split(range(23)))
    for repeat in (splits[:4], splits[4:8], splits[8:]):
        assert sorted(np.concatenate([test for _, test in repeat])) == list(range(23))
        assert all(sorted([*train, *test]) == list(range(23)) and len(test) in (5, 6) for train, test in repeat)
    assert len({tuple(test) for _, test in splits}) == 12


def test_random_folds_hold_out_lines_in_every_environment():
    line_indices, repeated_folds = np.arange(20)[::-1], RepeatedFolds(4, 2)
    splits = RandomFoldSplitter(line_indices, repeated_folds).split(RECORDS)
    for (train_rows, test_rows), (_, positions) in zip(splits, repeated_folds.split(line_indices), strict=True):
        assert RECORDS.line[test_rows].tolist() == line_indices[positions].tolist()
        assert not RECORDS.environment[test_rows].any()
        assert set(RECORDS.line[train_rows]) == set(range(30)) - set(line_indices[positions])
        assert len(train_rows) == 50


def test_group_splitter_holds_out_groups_in_code_order():
    splits = GroupSplitter(np.arange(6), np.array([4, 1, 4, 1, 2, 2])).split(RECORDS)
    assert [test_rows.tolist() for _, test_rows in splits] == [[1, 3], [4, 5], [0, 2]]


def test_engine_can_train_and_test_on_different_records_of_one_line():
    class SparseTestingSplitter(Splitter):
        def get_n_splits(self):
            return 1

        def get_split(self, records, index):
            return np.arange(10, len(records)), np.arange(10)

    data = simulate_panel(30, 60, h2=0.9)
    y = np.tile(gpviz.line_values(data), 2) + np.random.default_rng(0).normal(0, 0.3, 60)
    records, features = Records(RECORDS.line, y, environment=RECORDS.environment), build_features(data.genotypes)
    task = FitTask(
        label="sparse",
        model=GBLUP(),
        features=features,
        transform="base",
        split=Split(SparseTestingSplitter(), records, index=0, seed=0),
        scorer=Scorer(records, np.zeros(30, dtype=int)),
        n_train=30,
        cache_key=None,
        batch_key=0,
    )
    study = Study([task], dict, "Testing")
    study.run()
    predicted = fit_kernel_blup(features.kernel(), records.select_rows(np.arange(10, 60))).prediction[:10]
    assert study.build_result()[task].ability == pytest.approx(np.corrcoef(predicted, y[:10])[0, 1])
