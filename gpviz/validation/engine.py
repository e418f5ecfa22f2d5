"""The study engine under `cv` and `compare_designs`: caching, scheduling, progress and provisional results.

Each task is cached separately, so a cancelled study resumes and an extended one computes only its new tasks.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from gpviz.estimates.genotypes import estimate_transform_seconds, get_max_feature_count
from gpviz.estimates.models import estimate_fit_seconds
from gpviz.models.base import fit_training_sets
from gpviz.runtime.cache import CACHE_MISS, get_active_cache, make_cache_key
from gpviz.runtime.executors import get_worker_count, run_tasks, single_threaded_blas
from gpviz.runtime.progress import get_current_monitor, publish_partial_result, track_stage
from gpviz.transforms.features import Features
from gpviz.validation.memory_budget import MemoryBudget
from gpviz.validation.scoring import Score
from gpviz.validation.tasks import FitTask, Scores

type Batch = Sequence[FitTask[Any]]

_MAX_UNSAMPLED_SECONDS = 3  # a longer batch of several repeats gets a provisional score for its first task


class Study[Label, ResultType]:
    """A list of tasks and the scores that are known so far.

    Scores are loaded from `known_scores` and the cache on construction. `build_result` receives the finished scores in
    the order of `tasks`. With `always_persist`, a score goes to the disk cache however quick it was to compute.
    """

    def __init__(
        self,
        tasks: Sequence[FitTask[Label]],
        build_result: Callable[[Scores[Label]], ResultType],
        progress_label: str,
        *,
        known_scores: Scores[Label] | None = None,
        always_persist: bool = False,
    ) -> None:
        self.tasks = tasks
        self.scores = dict(known_scores or {})
        self._provisional_scores: dict[FitTask[Label], Score] = {}
        self._build_result = build_result
        self._progress_label = progress_label
        self._always_persist = always_persist
        for task in self._select_pending(tasks):
            if (score := _load_score(task)) is not None:
                self.scores[task] = score

    def build_result(self, scores: Scores[Label] | None = None) -> ResultType:
        """Build the result from `scores`, by default from all the scores so far."""
        scores = self.scores if scores is None else scores
        return self._build_result({task: scores[task] for task in self.tasks if task in scores})

    def publish_result(self) -> None:
        """Offer a snapshot of the scores so far to the progress monitor, as a provisional result."""
        publish_partial_result(partial(self.build_result, self._provisional_scores | self.scores))

    def estimate_remaining_seconds(self) -> float:
        """Estimate the seconds that the pending tasks take on the current workers."""
        pending_tasks = self._select_pending(self.tasks)
        durations = [_estimate_batch_seconds(batch) for batch in _create_batches(pending_tasks)]
        if not durations:
            return 0.0
        return _estimate_feature_seconds(pending_tasks) + max(sum(durations) / get_worker_count(), *durations)

    def run(self, tasks: Sequence[FitTask[Label]] | None = None, *, distribute: bool = True) -> None:
        """Run those of `tasks`, by default of all tasks, that have no score. `distribute` allows a Dask cluster."""
        pending_tasks = self._select_pending(self.tasks if tasks is None else tasks)
        schedule = _schedule_batches(pending_tasks)
        batches = [batch for batch, _ in schedule]
        cache = get_active_cache()
        with track_stage(self._progress_label, sum(seconds for _, seconds in schedule)) as stage:
            for task, *_ in _group_by_model(pending_tasks):
                task.model.warm_cache(task.features)
                cache.put(_make_warm_marker_key(task.features), True)
            shared = batches, MemoryBudget(len({task.features for task in pending_tasks}))
            if get_current_monitor().shows_partial_results:
                self._publish_first_tasks(schedule, shared[1])
            for index, (scores, elapsed) in run_tasks(_run_batch, shared, range(len(batches)), distribute=distribute):
                batch, estimated_seconds = schedule[index]
                compute_seconds = math.inf if self._always_persist else elapsed / len(batch)
                for task, score in zip(batch, scores, strict=True):
                    cache.put(task.cache_key, score, compute_seconds)
                    self.scores[task] = score
                self.publish_result()
                stage.advance(estimated_seconds)

    def _publish_first_tasks(self, schedule: list[tuple[Batch, float]], budget: MemoryBudget) -> None:
        """Fit and publish the first task of each long batch that spans the first repeat and later ones.

        Such a batch shares its work among all repeats, so it has no score until it ends. It fits the task again, so
        the final result does not depend on this step.
        """
        batches: list[Batch] = [
            batch[:1]
            for batch, seconds in schedule
            if seconds > _MAX_UNSAMPLED_SECONDS and batch[0].split.repeat == 1 < batch[-1].split.repeat
        ]
        for index, ([score], _) in run_tasks(_run_batch, (batches, budget), range(len(batches))):
            self._provisional_scores[batches[index][0]] = score
            self.publish_result()

    def _select_pending(self, tasks: Iterable[FitTask[Label]]) -> list[FitTask[Label]]:
        return [task for task in tasks if task not in self.scores]


def estimate_serial_seconds(tasks: Sequence[FitTask[Any]]) -> float:
    """Estimate the seconds that `tasks` take on one core, including the transforms that are not yet computed."""
    return _estimate_feature_seconds(tasks) + sum(map(_estimate_batch_seconds, _create_batches(tasks)))


def _load_score(task: FitTask[Any]) -> Score | None:
    """Return the cached score of `task`. Its predictions are scored again if the groups or test values differ."""
    score = get_active_cache().get(task.cache_key)
    if score is CACHE_MISS:
        return None
    return score if score.scorer_key == task.scorer.cache_key else task.scorer.score_fit(score.fit, *task.split.rows)


def _group_tasks(tasks: Iterable[FitTask[Any]], get_key: Callable[[FitTask[Any]], Hashable]) -> list[Batch]:
    groups = defaultdict(list)
    for task in tasks:
        groups[get_key(task)].append(task)
    return list(groups.values())


def _group_by_model(tasks: Iterable[FitTask[Any]]) -> list[Batch]:
    """Group the `tasks` that can share one call of `Model.fit_sets`."""
    return _group_tasks(tasks, lambda task: (id(task.model), task.features))


def _create_batches(tasks: Iterable[FitTask[Any]]) -> list[Batch]:
    """Group `tasks` by `batch_key`. The batches never depend on the number of workers, so neither do the results."""
    return [
        batch
        for group in _group_tasks(tasks, lambda task: task.batch_key)
        for batch in batched(group, group[0].max_batch_size or len(group), strict=False)
    ]


def _schedule_batches(tasks: Iterable[FitTask[Any]]) -> list[tuple[Batch, float]]:
    """Return each batch with its estimated seconds, by repeat and then quickest `batch_key` first.

    In this order every mean of the result has a provisional value early.
    """
    schedule = [(batch, _estimate_batch_seconds(batch)) for batch in _create_batches(tasks)]
    seconds_by_key: defaultdict[Hashable, float] = defaultdict(float)
    for batch, seconds in schedule:
        seconds_by_key[batch[0].batch_key] += seconds
    return sorted(schedule, key=lambda entry: (entry[0][0].split.repeat, seconds_by_key[entry[0][0].batch_key]))


def _estimate_batch_seconds(batch: Batch) -> float:
    seconds = 0.0
    for tasks in _group_by_model(batch):
        task = tasks[0]
        n_features = get_max_feature_count(task.features.genotypes, task.transform)
        is_stacked = task.scorer.records.environment is not None
        seconds += estimate_fit_seconds(task.model, task.n_train, n_features, len(tasks), is_stacked=is_stacked)
    return seconds


def _make_warm_marker_key(features: Features) -> str | None:
    """Return the key of the cache entry that records that a study has computed `features`."""
    return make_cache_key("warm features", features)


def _estimate_feature_seconds(tasks: Iterable[FitTask[Any]]) -> float:
    """Estimate the seconds to compute those transforms of `tasks` that no study has computed yet."""
    return sum(
        estimate_transform_seconds(features.genotypes, transform)
        for features, transform in {task.features: task.transform for task in tasks}.items()
        if get_active_cache().get(_make_warm_marker_key(features)) is CACHE_MISS
    )


def _run_batch(shared: tuple[list[Batch], MemoryBudget], batch_index: int) -> tuple[list[Score], float]:
    """Fit and score one batch on a worker. Return the scores, in the batch's order, and the seconds spent fitting."""
    batches, budget = shared
    batch, scores, elapsed = batches[batch_index], {}, 0.0
    with budget.reserve_for_splitting(batch[0].split.splitter, batch[0].features):
        rows = {task: task.split.rows for task in batch}
    for tasks in _group_by_model(batch):
        model, features = tasks[0].model, tasks[0].features
        training_sets = [task.scorer.select_training_set(rows[task][0], task.split.seed) for task in tasks]
        # A lone batch also gets one BLAS thread, so that the number of workers changes no digit.
        with budget.reserve_for_fit(model, features, training_sets), single_threaded_blas:
            start_time = time.perf_counter()
            fits = list(fit_training_sets(model, features, training_sets))
            elapsed += time.perf_counter() - start_time
        for task, fit in zip(tasks, fits, strict=True):
            train_rows, test_rows = rows[task]
            test_fit = task.scorer.select_test_predictions(fit, test_rows)
            scores[task] = task.scorer.score_fit(test_fit, train_rows, test_rows)
    return [scores[task] for task in batch], elapsed
