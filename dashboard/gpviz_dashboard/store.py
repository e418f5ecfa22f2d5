"""The state that the pages of one session share."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import param

from gpviz.core.dataset import Dataset
from gpviz.core.project import Project
from gpviz.runtime.progress import CacheScope
from gpviz_dashboard.compat import validate_value
from gpviz_dashboard.frame.ui_thread import UiThread

SET_PREFIX = "set:"
MAX_GROUP_COUNT = 12
_BATCH_PREFIX = "batch:"
_SHARED_KEY = "shared"  # The entry of `Project.page_settings` that holds the store's own parameters.
_SHARED_PARAMETERS = ["page_name", "selected", "found_lines", "found_markers", "n_groups", "inferred_group_count"]
_PUBLIC_SCOPE = CacheScope(is_public=True)


class Disposable(Protocol):
    """An object that holds jobs or memory on behalf of a session."""

    def dispose(self) -> None:
        """Cancel jobs and release memory, without updating any widget."""


class LineSet(NamedTuple):
    """A named set or a batch, with the IDs of those of its lines that the dataset has."""

    label: str
    line_ids: list[str]


@dataclass(frozen=True)
class Origin:
    """Where a project's source came from: the built-in `example`, the visitor, or else the server's arguments."""

    example: str = ""
    is_private: bool = False  # Whether the visitor uploaded or simulated it.


@dataclass(frozen=True)
class TabState:
    """All that a reloaded tab needs from its previous session."""

    project: Project
    origin: Origin
    is_saved: bool = True
    uploads: tuple[list[Any], dict[str, Any]] | None = None
    pending_snapshot: dict[str, Any] | None = None
    private_scope: CacheScope = field(default_factory=CacheScope)


class Store(param.Parameterized):
    """The project of one session, and views of it that pages can watch. It holds line IDs, never row indices.

    A change of a parameter in `_SHARED_PARAMETERS` is written to the project.
    """

    project = param.ClassSelector(class_=Project)
    origin = param.ClassSelector(class_=Origin, default=Origin(), instantiate=False)
    data = param.ClassSelector(class_=Dataset, doc="The project's dataset after all steps.")
    line_sets = param.Dict({}, doc="Each non-empty batch and named set as a `LineSet`, by its value in menus.")
    is_saved = param.Boolean(True, doc="Whether `data` has been saved or opened since it last changed.")
    uploads = param.Parameter(doc="The files and read options of the Data page's form. They are not saved.")
    panel_count = param.Integer(doc="Incremented whenever the data is replaced by another panel.")
    restore_count = param.Integer(doc="Incremented whenever the pages must take their settings from the project.")

    page_name = param.String(doc="The name of the open page.")
    selected = param.List(item_type=str, doc="The IDs of the selected lines.")
    found_lines = param.List(item_type=str, doc="The IDs of the lines that every figure rings and labels.")
    found_markers = param.List(item_type=str, doc="The names of the markers that every figure rings and labels.")
    n_groups = param.Integer(
        default=None, bounds=(1, MAX_GROUP_COUNT), allow_None=True, doc="The number of groups to infer, if chosen."
    )
    inferred_group_count = param.Integer(
        bounds=(0, 40), doc="The number of inferred default groups that menus offer: the largest seen for this panel."
    )

    def __init__(self, source: Project | Dataset | None = None, origin: Origin | None = None) -> None:
        super().__init__(origin=origin or Origin())
        self.ui = UiThread()
        self.disposables: list[Disposable] = []
        self.pending_snapshot: dict[str, Any] | None = None  # Settings that await their data; see `tab_session`.
        self.ui.cache_scope = _PUBLIC_SCOPE
        if source is not None:
            self.restore_project(source if isinstance(source, Project) else Project(source))
        self.param.watch(self._record_shared_settings, _SHARED_PARAMETERS)

    @property
    def example(self) -> str:
        """The name of the built-in example that is the project's source, or an empty string."""
        return self.origin.example

    @property
    def has_private_data(self) -> bool:
        """Whether the visitor supplied the source or a batch."""
        return self.project is not None and _is_private(self.project, self.origin)

    def update_project(self, project: Project, origin: Origin | None = None) -> None:
        """Take the source and the steps of `project`, which is the same panel. Settings and line sets stay."""
        project = replace(project, line_sets=self.project.line_sets, page_settings=self.project.page_settings)
        self._set_project(project, origin or self.origin, self._get_shared_settings(), is_saved=False)

    def replace_project(self, project: Project, origin: Origin) -> None:
        """Switch to `project`, which is another panel. The selection and the number of groups are reset."""
        kept_settings = {name: getattr(self, name) for name in ("page_name", "found_lines", "found_markers")}
        self._set_project(project, origin, kept_settings, is_saved=False, panel_count=self.panel_count + 1)

    def restore_project(self, project: Project, origin: Origin | None = None, **params: Any) -> None:
        """Switch to `project`, and make every page take its settings from it. `params` are set at the same time."""
        settings = project.page_settings.get(_SHARED_KEY, {})
        self._set_project(project, origin or self.origin, settings, restore_count=self.restore_count + 1, **params)

    def keep_open_page(self, project: Project) -> Project:
        """Return `project` with the page and the section that are open now."""
        settings = dict(project.page_settings)
        section = self.project.page_settings.get(self.page_name, {}).get("section")
        for key, changes in ((_SHARED_KEY, {"page_name": self.page_name}), (self.page_name, {"section": section})):
            settings[key] = {**settings.get(key, {}), **changes}
        return replace(project, page_settings=settings)

    def _set_project(self, project: Project, origin: Origin, settings: Mapping[str, Any], **params: Any) -> None:
        data, shared = project.data, {}
        for name in _SHARED_PARAMETERS:
            shared[name] = self.param[name].default
            with suppress(KeyError, TypeError, ValueError):  # `settings` may come from a file.
                validate_value(self.param[name], settings[name])
                shared[name] = settings[name]
        for name in ("selected", "found_lines"):
            shared[name] = [line_id for line_id in shared[name] if line_id in data.line_ids]
        shared["found_markers"] = [name for name in shared["found_markers"] if name in data.genotypes.markers.index]
        project = replace(project, page_settings={**project.page_settings, _SHARED_KEY: shared})
        self.ui.cache_scope = self.ui.private_scope if _is_private(project, origin) else _PUBLIC_SCOPE
        self.param.update(project=project, origin=origin, data=data, line_sets=_list_sets(project), **shared, **params)

    def _get_shared_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SHARED_PARAMETERS}

    def _record_shared_settings(self, *_: Any) -> None:
        self.record_settings(_SHARED_KEY, self._get_shared_settings())

    def record_settings(self, page_name: str, settings: dict[str, Any]) -> None:
        """Write the JSON values `settings` of the page `page_name` to the project."""
        if (project := self.project) is not None and project.page_settings.get(page_name) != settings:
            self.project = replace(project, page_settings={**project.page_settings, page_name: settings})

    def save_line_set(self, name: str, line_ids: Iterable[str]) -> None:
        """Store `line_ids` as the set `name`, or delete that set if `line_ids` is empty."""
        project = self.project.set_line_set(name, line_ids)
        self.param.update(project=project, line_sets=_list_sets(project))

    def select_lines(self, line_ids: Iterable[str]) -> None:
        """Replace the selection with `line_ids`."""
        self.selected = sorted(set(map(str, line_ids)))

    def export_state(self) -> TabState:
        """Return the state from which `import_state` recreates this store."""
        return TabState(
            self.project, self.origin, self.is_saved, self.uploads, self.pending_snapshot, self.ui.private_scope
        )

    def import_state(self, state: TabState) -> None:
        """Continue the session that `state` was exported from."""
        self.ui.private_scope, self.pending_snapshot = state.private_scope, state.pending_snapshot
        self.restore_project(state.project, state.origin, is_saved=state.is_saved, uploads=state.uploads)

    def add_disposable[T: Disposable](self, disposable: T) -> T:
        """Register `disposable` for disposal when the session closes, and return it."""
        self.disposables.append(disposable)
        return disposable

    def close(self) -> None:
        """Cancel the session's jobs and release its datasets."""
        self.ui.close()
        for disposable in self.disposables:
            disposable.dispose()
        self.disposables.clear()
        with param.discard_events(self):
            self.param.update(project=None, data=None, uploads=None, line_sets={})


def create_project(source: Dataset) -> Project:
    """Return a project that applies the default filters to `source`."""
    return Project(source).set_step("filter")


def _is_private(project: Project, origin: Origin) -> bool:
    return origin.is_private or any(step.sources for step in project.steps)


def _list_sets(project: Project) -> dict[str, LineSet]:
    line_sets = {f"{SET_PREFIX}{name}": LineSet(f"Set: {name}", list(ids)) for name, ids in project.line_sets.items()}
    for number, (name, line_ids) in enumerate(project.list_batches(), 1):
        line_sets[f"{_BATCH_PREFIX}{number}"] = LineSet(f"Batch {number}: {name}", line_ids)
    known_ids = project.data.line_ids
    return {
        value: LineSet(label, present_ids)
        for value, (label, line_ids) in line_sets.items()
        if (present_ids := known_ids[known_ids.isin(line_ids)].tolist())
    }
