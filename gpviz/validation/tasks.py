"""The unit of work of a study: one model, fitted to the training rows of one split and scored on its test rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from gpviz.core.records import Records
from gpviz.models.base import Model
from gpviz.transforms.features import Features
from gpviz.validation.scoring import Score, Scorer
from gpviz.validation.splitters import RowSplit, Splitter


@dataclass(frozen=True, eq=False)
class Split:
    """Split number `index` of `splitter`, computed on first use and shared by all the tasks that hold it."""

    splitter: Splitter
    records: Records
    index: int
    seed: int  # of the models that are fitted to the training rows

    @cached_property
    def rows(self) -> RowSplit:
        """The training rows and the test rows."""
        return self.splitter.get_split(self.records, self.index)

    @property
    def repeat(self) -> int:
        """The repeat or realization that the split belongs to, counted from 1."""
        return self.splitter.get_repeat_and_fold(self.index)[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class FitTask[Label]:
    """One fit of a study. `scorer.records` supplies the phenotypes, and has the same rows as `split.records`."""

    label: Label  # identifies the task's row in the result
    model: Model
    features: Features
    transform: str  # the registered name behind `features`
    split: Split
    scorer: Scorer
    n_train: int  # distinct training lines
    cache_key: str | None  # covers everything that the predictions depend on; None disables caching
    batch_key: Hashable  # tasks with equal keys run on one worker together
    max_batch_size: int | None = None


type Scores[Label] = Mapping[FitTask[Label], Score]
