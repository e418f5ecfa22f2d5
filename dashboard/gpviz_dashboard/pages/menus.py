"""The group and environment menus that several pages share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import param

from gpviz.core.dataset import Dataset
from gpviz.errors import Unavailable
from gpviz.models.registry import MODELS
from gpviz.structure.group_effect import are_groups_unmarked
from gpviz.structure.groups import build_inferred_group_names, get_group_labels
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.frame.controls import set_options
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.store import Store
lazy from gpviz.crosses.effects import list_linear_models

ALL = 0
"""The value of a menu's "all" entry. It equals no name, and Material displays its label, unlike for None or ""."""

GROUP_PREFIX = "group:"
GROUP_EFFECT_OPTIONS = {
    "As loaded": None,
    "Genetic (families)": "genetic",
    "Environmental (batches)": "environment",
    "Ignored": "none",
}


def has_unmarked_groups(data: Dataset | None) -> bool:
    """Return True if `data` has groups that its markers do not distinguish."""
    return data is not None and data.groups is not None and are_groups_unmarked(data.genotypes, data.groups)


def create_name_options(names: Iterable[str]) -> dict[str, Any]:
    """Return menu options in which each of `names` is its own label."""
    return {name: name for name in names}


def set_environment_options(parameter: param.Selector, data: Dataset, traits: Iterable[str | None]) -> bool:
    """Set `parameter`'s choices to the environments in which all `traits` have records. Return True if several do."""
    trait_environments = [set(data.environments(trait)) for trait in traits if trait in data.traits]
    environments = [name for name in data.environments() if all(name in names for names in trait_environments)]
    set_options(parameter, {"All environments": ALL} | create_name_options(environments))
    return len(environments) > 1


def create_linear_model_options() -> dict[str, Any]:
    """Return the menu options for the models that have marker effects."""
    return {MODELS[name].label: name for name in list_linear_models()}


def create_line_set_options(store: Store) -> dict[str, Any]:
    """Return the menu options for the store's named sets and batches."""
    return {line_set.label: value for value, line_set in store.line_sets.items()}


def create_group_options(names: Iterable[str]) -> dict[str, Any]:
    """Return the options for the groups `names` in a menu that also offers other sets of lines."""
    return {name if name.startswith("Group ") else f"Group: {name}": GROUP_PREFIX + name for name in names}


class GroupNameWatcher:
    """An observer that calls `on_change(names)` whenever the group names or the line sets of the store change."""

    def __init__(self, store: Store, on_change: Callable[[Sequence[str]], None]) -> None:
        self._store, self._on_change = store, on_change
        self._reported_options: tuple[list[str], dict[str, Any]] | None = None
        self._inferred_labels: pd.Series | None = None
        self._inference_activity = store.add_disposable(Activity(store.ui))
        store.param.watch(self.refresh, "n_groups")
        store.param.watch(self._report_names, ["inferred_group_count", "line_sets"])

    def refresh(self, *_: Any) -> None:
        """Report the names that are known without inferring groups. Call this from `Page.adapt_to_data`."""
        self._inference_activity.reset()
        self._reported_options = self._inferred_labels = None
        self._report_names()

    def watch_task(self, task: Task) -> Task:
        """Infer the groups only after `task` has a result, so that its figures appear first. Return `task`."""

        def handle_outcome(*_: Any) -> None:
            if task.latest_result is not None or task.state == "failed":
                self._infer_groups()

        task.param.watch(handle_outcome, ["latest_result", "state"])
        return task

    def get_labels(self) -> pd.Series | None:
        """Return the group of each line. If it is not inferred yet, return None, and call `on_change` once it is."""
        if self._store.n_groups is None and (groups := self._store.data.groups) is not None:
            return groups
        self._infer_groups()
        return self._inferred_labels

    def list_members(self, option: str) -> list[str]:
        """Return the IDs in the group `option` of `create_group_options`, or raise `groups_pending`."""
        if (labels := self.get_labels()) is None:
            raise Unavailable("groups_pending", t"The groups are being inferred.")
        return labels.index[labels == option.removeprefix(GROUP_PREFIX)].tolist()

    def _infer_groups(self) -> None:
        if self._inference_activity.state == "idle":
            function = partial(get_group_labels, self._store.data, n_groups=self._store.n_groups)
            self._inference_activity.start_job(function, self._set_labels)

    def _set_labels(self, labels: pd.Series) -> None:
        self._inferred_labels, self._reported_options = labels, None
        if self._store.n_groups is None and self._store.data.user_groups is None:
            # A chosen group that no longer exists must give an error, not the result for all lines.
            self._store.inferred_group_count = max(self._store.inferred_group_count, len(labels.cat.categories))
        self._report_names()

    def _report_names(self, *_: Any) -> None:
        store = self._store
        if store.n_groups is None and (groups := store.data.groups) is not None:
            names = list(groups.cat.categories)
        elif store.n_groups and self._inferred_labels is not None:
            names = list(self._inferred_labels.cat.categories)
        else:
            names = list(build_inferred_group_names(store.n_groups or store.inferred_group_count))
        if (options := (names, create_line_set_options(store))) != self._reported_options:
            self._reported_options = options
            self._on_change(names)
