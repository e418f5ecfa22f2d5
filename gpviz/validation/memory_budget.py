"""One bound on the memory of a study's concurrent fits, whatever the number of cores."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from gpviz.core.records import Records
from gpviz.models.base import Model
from gpviz.runtime.memory import get_available_memory
from gpviz.runtime.progress import check_cancelled
from gpviz.transforms.features import Features
from gpviz.validation.splitters import Splitter

_BASE_BUDGET_BYTES = 5e8
_AVAILABLE_SHARE = 0.5  # of the free memory; the rest covers the error of the fits' estimates
_CANCEL_POLL_SECONDS = 0.1


class MemoryBudget:
    """The memory that the fits of one study share in one process. A reservation blocks until it fits the budget.

    With n lines and q markers, the `n_kernels` kernels and the fits on them get nq + 64n² bytes + 0.5 GB, but the fits
    get at most half of the memory that is free on construction. Models that hold all features at once share half of
    the available memory instead. A lone reservation always succeeds.
    """

    def __init__(self, n_kernels: int = 1) -> None:
        self._n_kernels = n_kernels
        self._max_bytes = max(_AVAILABLE_SHARE * get_available_memory(), 1)
        self._reserved_fractions: list[float] = []
        self._condition = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryBudget, (self._n_kernels,)  # each worker of a cluster starts with an empty budget

    def reserve_for_fit(
        self, model: Model, features: Features, training_sets: Sequence[Records]
    ) -> AbstractContextManager[None]:
        """Return a context that reserves the memory to fit `model` to `training_sets`."""
        n_lines, n_markers = features.genotypes.n_lines, features.genotypes.n_markers
        n_train = min(max(map(len, training_sets)), n_lines)
        fraction = model.estimate_kernel_bytes(n_lines, n_train, n_markers) / self._get_budget_bytes(features)
        if model.bytes_per_value:
            feature_bytes = model.bytes_per_value * n_lines * features.n_features
            fraction = max(fraction, 2 * feature_bytes / max(get_available_memory(), 1))
        return self._reserve_fraction(fraction)

    def reserve_for_splitting(self, splitter: Splitter, features: Features) -> AbstractContextManager[None]:
        """Return a context that reserves the working memory of `splitter.get_split`."""
        if not splitter.bytes_per_line_pair:
            return nullcontext()
        working_bytes = splitter.bytes_per_line_pair * features.genotypes.n_lines**2
        return self._reserve_fraction(working_bytes / self._get_budget_bytes(features))

    def _get_budget_bytes(self, features: Features) -> float:
        n_lines, n_markers = features.genotypes.n_lines, features.genotypes.n_markers
        budget_bytes = n_lines * n_markers + max(64 - 8 * self._n_kernels, 8) * n_lines**2 + _BASE_BUDGET_BYTES
        return min(budget_bytes, self._max_bytes)

    @contextmanager
    def _reserve_fraction(self, fraction: float) -> Iterator[None]:
        with self._condition:
            while self._reserved_fractions and sum(self._reserved_fractions) + fraction > 1:
                self._condition.wait(_CANCEL_POLL_SECONDS)
                check_cancelled()
            self._reserved_fractions.append(fraction)
        try:
            yield
        finally:
            with self._condition:
                self._reserved_fractions.remove(fraction)
                self._condition.notify_all()
