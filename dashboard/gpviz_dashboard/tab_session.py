"""The continuation of a tab's work after a reload, a dropped connection or a restart of the server.

The tab holds a secret key to its project on the server, and a snapshot: the steps, line sets and settings without any
data. If the server no longer has the project, the snapshot is applied once the same panel is loaded.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import param
from panel.custom import JSComponent

from gpviz.core.project import Project
from gpviz.io.project_file import MALFORMED_CONTENT_ERRORS
from gpviz.io.project_schema import STATE
from gpviz.runtime.fingerprint import compute_fingerprint
from gpviz_dashboard.frame.activity import Activity
from gpviz_dashboard.store import Store
from gpviz_dashboard.tab_registry import TabRegistry

RELOAD_COOKIE = "gpviz-reload"
"""A flag without any secret, which a tab sets for a few seconds when it unloads."""


def _identify_data(project: Project) -> list[str]:
    """Return a hash of the panel of `project`, and one of the traits, groups, map and batches loaded for it."""
    source = project.source
    contents = source.traits, source.user_groups is None, len(source.genotypes.chromosomes)
    panel_hash = compute_fingerprint(source.name, source.line_ids)
    return [panel_hash, compute_fingerprint(contents, len(project.find_steps("batch")))]


def _apply_snapshot(project: Project, snapshot: dict[str, Any]) -> Project:
    """Return `project` with the state in `snapshot`. Its own batches stay, and a step that fails is omitted."""
    state = STATE.read(snapshot["state"], None)
    steps = state.pop("steps")
    restored = replace(project, steps=tuple(project.find_steps("batch")), **state)
    for step in steps:
        with suppress(*MALFORMED_CONTENT_ERRORS):  # It may need a file that is loaded later.
            restored = restored.add_step(step)
    return restored


class TabSession(JSComponent):
    """An invisible component that connects `store` to its tab's previous session.

    `on_ready` is called once, with True if that session's view was restored.
    """

    key = param.String()
    snapshot = param.String()
    has_unsaved_data = param.Boolean()
    reload_cookie = param.String(RELOAD_COOKIE)

    _esm = Path(__file__).with_name("tab_session.js").read_text(encoding="utf-8")

    def __init__(self, store: Store, registry: TabRegistry, on_ready: Callable[[bool], None]) -> None:
        super().__init__(width=0, height=0, margin=0)
        self._store, self._registry = store, registry
        self._on_ready: Callable[[bool], None] | None = on_ready
        self._key = ""
        self._identity: list[str] = []
        self._activity = store.add_disposable(Activity(store.ui))
        self._activity.param.watch(self._handle_state_change, "state")

    def _handle_msg(self, message: dict[str, Any]) -> None:
        self._store.ui.call_later(0, partial(self._resume_session, str(message["key"]), str(message["snapshot"])))

    def _resume_session(self, previous_key: str, snapshot_json: str) -> None:
        if self._key:
            return
        store = self._store
        self._key = self._registry.register_store(store)
        store.add_disposable(self)
        if (state := self._registry.take_state(previous_key)) is not None:
            store.import_state(state)
        else:
            with suppress(*MALFORMED_CONTENT_ERRORS):
                snapshot = json.loads(snapshot_json)
                store.pending_snapshot = snapshot if len(list(snapshot["identity"])) == 2 else None
        self._identity = _identify_data(store.project)
        if state is not None or not self._restore_snapshot():
            self._report_ready(state is not None)

    def _report_ready(self, is_restored: bool) -> None:
        if (on_ready := self._on_ready) is not None:
            self._on_ready, self.key = None, self._key
            self._store.param.watch(self._handle_data_change, "data", precedence=1)
            self._store.param.watch(self._publish_state, ["project", "is_saved"], precedence=2)
            on_ready(is_restored)
            self._publish_state()

    def _restore_snapshot(self) -> bool:
        """Start to apply the pending snapshot, and return True, if it belongs to the store's panel."""
        store, snapshot = self._store, self._store.pending_snapshot
        if snapshot is None or snapshot["identity"][0] != self._identity[0]:
            return False

        def show_project(project: Project) -> None:
            if snapshot["identity"] == self._identity:
                store.pending_snapshot = None
            if self._on_ready is None:  # The visitor stays on the page on which they are loading files.
                project = store.keep_open_page(project)
            store.restore_project(project)

        self._activity.start_job(partial(_apply_snapshot, store.project, snapshot), show_project)
        return True

    def _handle_state_change(self, event: param.parameterized.Event) -> None:
        if event.new == "failed":
            self._store.pending_snapshot = None
        if event.new in ("done", "failed"):
            self._report_ready(event.new == "done")

    def _handle_data_change(self, _: Any) -> None:
        previous_identity, self._identity = self._identity, _identify_data(self._store.project)
        if self._identity != previous_identity and not self._restore_snapshot():
            self._activity.reset()
            self._store.pending_snapshot = None

    def _publish_state(self, *_: Any) -> None:
        store, project = self._store, self._store.project
        snapshot = store.pending_snapshot
        if snapshot is None or snapshot["identity"][0] == self._identity[0]:
            steps = [step for step in project.steps if step.batch is None]
            state = SimpleNamespace(steps=steps, line_sets=project.line_sets, page_settings=project.page_settings)
            snapshot = {"identity": self._identity, "state": STATE.write(state, None)}
        self.param.update(snapshot=json.dumps(snapshot), has_unsaved_data=store.has_private_data and not store.is_saved)

    def dispose(self) -> None:
        """Hand the store's state to the registry, because the session has ended."""
        self._registry.release_store(self._key)
