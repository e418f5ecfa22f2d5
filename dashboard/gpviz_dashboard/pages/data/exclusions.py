"""The form that excludes flagged or selected lines and plots from the dataset."""

from functools import partial
from typing import Any

import panel_material_ui as pmui
import param

from gpviz.core.project import Step
from gpviz.prepare.sample_checks import CHECK_LABELS, SampleChecks
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.controls import control, set_options
from gpviz_dashboard.frame.task import Task
from gpviz_dashboard.pages.data.loader import DataLoader

_OPERATION = "exclusion"
_MAX_LISTED_FLAGS = 300


class ExclusionForm(param.Parameterized):
    """A menu of the flags of `task`, with buttons that exclude them or the selected lines, and that undo it."""

    flags = param.ListSelector(default=[], label="Flags to exclude")
    _has_selection = param.Boolean()
    _can_undo = param.Boolean()

    def __init__(self, loader: DataLoader, task: Task) -> None:
        super().__init__()
        self._loader, self._task = loader, task
        self._targets: dict[str, tuple[list[str], list[str]]] = {}  # The lines and plots of each menu entry.
        task.param.watch(self._update_flags, "latest_result")
        loader.store.param.watch(self._update_buttons, ["selected", "data"])
        self._update_flags()
        self._update_buttons()

    def create_controls(self) -> list[Any]:
        create_button = partial(pmui.Button, size="small", margin=0, sizing_mode="stretch_width")
        has_flags = self.param.flags.rx().rx.len() > 0
        return [
            text.create_hint(
                "A flag drops nothing. What you exclude is left out on all pages, and listed on the receipt."
            ),
            control(self.param.flags),
            create_button(label="Exclude", disabled=has_flags.rx.not_(), on_click=self.exclude_flagged),
            create_button(
                label="Exclude the selected lines",
                variant="outlined",
                visible=self.param._has_selection.rx(),
                on_click=lambda _: self._exclude(self._loader.store.selected, []),
            ),
            create_button(
                label="Undo exclusion",
                variant="outlined",
                visible=self.param._can_undo.rx(),
                on_click=self.undo_exclusion,
            ),
            self._loader.create_status_bar(_OPERATION),
        ]

    def exclude_flagged(self, *_: Any) -> None:
        targets = [self._targets[label] for label in self.flags]
        self._exclude(
            [line for lines, _ in targets for line in lines], [plot for _, plots in targets for plot in plots]
        )

    def undo_exclusion(self, *_: Any) -> None:
        if self._can_undo:
            self._loader.change_project(
                _OPERATION, lambda project: project.remove_step(project.find_steps("exclude")[-1])
            )

    def _exclude(self, lines: list[str], plots: list[str]) -> None:
        if lines or plots:
            step = Step("exclude", {"lines": sorted(set(lines)) or None, "plots": sorted(set(plots)) or None})
            self._loader.change_project(_OPERATION, lambda project: project.add_step(step))

    def _update_buttons(self, *_: Any) -> None:
        store = self._loader.store
        self._has_selection = bool(store.selected)
        self._can_undo = bool(store.project.find_steps("exclude"))

    def _update_flags(self, *_: Any) -> None:
        if not isinstance(result := self._task.latest_result, SampleChecks):
            return
        groups: dict[str, tuple[list[str], list[str]]] = {}
        entries: dict[str, tuple[list[str], list[str]]] = {}
        for row in result.table.itertuples():
            is_plot = row.check == "plot"
            lines, plots = ([], [f"{row.trait}={row.plot}"]) if is_plot else ([row.line], [])
            group = groups.setdefault(f"All: {CHECK_LABELS[row.check]}", ([], []))
            group[0].extend(lines)
            group[1].extend(plots)
            if len(entries) < _MAX_LISTED_FLAGS:
                entries[f"{row.line}: {f'plot {row.plot}, {row.trait}' if is_plot else CHECK_LABELS[row.check]}"] = (
                    lines,
                    plots,
                )
        self._targets, self.flags = groups | entries, []
        set_options(self.param.flags, list(self._targets))
