"""The Structure page: principal components, groups, diversity and relatedness."""

from collections.abc import Callable
from typing import Any

import param

import gpviz
from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.kernels.additive import KINSHIPS
from gpviz.structure.ancestry import Ancestry
from gpviz.structure.diversity import Diversity
from gpviz.structure.ibd import IBD
from gpviz.structure.kinship import Kinship
from gpviz.structure.pca import PCA
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.card import FigureCard
from gpviz_dashboard.frame.controls import set_options
from gpviz_dashboard.frame.page import Page, Section
from gpviz_dashboard.frame.task import Task

_MAX_COMPONENTS = 10


class StructurePage(Page):
    """The page for population structure. Its Groups menu sets the number of inferred groups for all pages."""

    question = "How are my lines related, and do they form groups?"

    x = param.Selector(label="Horizontal axis")
    y = param.Selector(label="Vertical axis")
    kinship = param.Selector(objects={**KINSHIPS.names_by_label, "Identity by state": "ibs"}, label="Kinship")
    _n_groups = param.Selector(label="Groups", doc="The store's `n_groups`, with 0 for None, which a menu cannot show.")

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.store.param.watch(lambda event: self.param.update(_n_groups=event.new or 0), "n_groups")
        self.param.watch(lambda event: self.store.param.update(n_groups=event.new or None), "_n_groups")

    def adapt_to_data(self, data: Dataset) -> None:
        component_count = max(min(_MAX_COMPONENTS, data.n_lines - 1), 2)
        components = {f"PC{number}": number for number in range(1, component_count + 1)}
        set_options(self.param.x, components, 1)
        set_options(self.param.y, components, 2)
        default_label = "From the scree plot" if data.user_groups is None else "As given with the data"
        group_counts = range(1, self.store.param.n_groups.bounds[1] + 1)
        set_options(self.param._n_groups, {default_label: 0} | {f"Infer {count}": count for count in group_counts})
        self._n_groups = self.store.n_groups or 0

    def sections(self) -> dict[str, Callable[[], Section]]:
        return {
            "Groups": self._build_groups_section,
            "Diversity": self._build_diversity_section,
            "Relatives": self._build_relatives_section,
        }

    def _create_grouped_task(
        self, function: Callable[..., Result], get_settings: Callable[[], dict[str, Any]] = dict
    ) -> Task:
        """Create a task that passes the store's `n_groups` to `function`."""
        return self.task(function, lambda: {"n_groups": self.store.n_groups, **get_settings()})

    def _build_groups_section(self) -> Section:
        pca_task = self._create_grouped_task(gpviz.pca)
        hint = "Draw around lines on the PCA plot to select them. They stay selected on every page."
        return Section(
            [*self.create_controls("x", "y", "_n_groups"), text.create_hint(hint)],
            [
                FigureCard(pca_task, PCA, "pca", lambda: {"x": self.x, "y": self.y}, wide=True),
                FigureCard(self._create_grouped_task(gpviz.ancestry), Ancestry, wide=True),
                FigureCard(pca_task, PCA, "scree"),
                FigureCard(pca_task, PCA, "tracy-widom"),
                FigureCard(pca_task, PCA, "line-groups", wide=True),
            ],
        )

    def _build_diversity_section(self) -> Section:
        task = self._create_grouped_task(gpviz.diversity)
        return Section(
            self.create_controls("_n_groups"),
            [
                FigureCard(task, Diversity, "diversity"),
                FigureCard(task, Diversity, "fst"),
                FigureCard(task, Diversity, "heterozygosity", wide=True),
            ],
        )

    def _build_relatives_section(self) -> Section:
        kinship_task = self._create_grouped_task(gpviz.kinship, lambda: {"kinship": self.kinship})
        return Section(
            self.create_controls("kinship", "_n_groups"),
            [
                FigureCard(kinship_task, Kinship),
                FigureCard(self._create_grouped_task(gpviz.ibd), IBD),
                FigureCard(kinship_task, Kinship, "relatives", wide=True),
            ],
        )
