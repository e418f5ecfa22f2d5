"""Raw phenotype records."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.labels import sort_naturally
from gpviz.runtime.fingerprint import compute_fingerprint

LAYOUT_COLUMNS = ("line", "environment", "year", "block", "subblock", "row", "column", "parent1", "parent2")

RESPONSES = ("blue", "blup")
"""The line values that models can be trained on. The first is the default."""

GROUP_EFFECTS = ("genetic", "environment", "none")
"""The interpretations of a phenotypic difference between groups that the markers do not explain."""


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """A table with one record per line, line x environment, plot or plant.

    Records of ungenotyped lines are kept, because check varieties inform the trial model. `gpviz.line_values`
    reduces the records to the one value per line that models are trained on.
    """

    layout: pd.DataFrame  # `line` and the other known LAYOUT_COLUMNS; `row` and `column` are numeric.
    values: pd.DataFrame  # The same rows, with one float column per trait.
    # The optional tables have the same rows. A trait is a column of at most one of the first two.
    standard_errors: pd.DataFrame | None = None  # Positive wherever the trait has a value.
    weights: pd.DataFrame | None = None  # Positive, and inversely proportional to the error variances.
    covariates: pd.DataFrame | None = None  # A float column is a numeric covariate, and any other is a factor.
    spatial_traits: tuple[str, ...] = ()  # The traits whose trial model has the AR1 x AR1 term.

    @classmethod
    def from_lines(cls, table: pd.DataFrame) -> Phenotypes:
        """Create one record per row of `table`, which is indexed by line ID and has one column per trait."""
        layout = pd.DataFrame({"line": [str(line_id) for line_id in table.index]})
        return cls(layout, table.reset_index(drop=True).astype(float).rename(columns=str))

    @property
    def traits(self) -> list[str]:
        return list(self.values.columns)

    def environments(self, trait: str | None = None) -> list[str]:
        """Return the environments in which `trait` was recorded, or all if it is None, in natural order."""
        return self._list_labels("environment", trait)

    def years(self, trait: str | None = None) -> list[str]:
        """Return the years in which `trait` was recorded, or all if it is None, in natural order."""
        return self._list_labels("year", trait)

    def _list_labels(self, name: str, trait: str | None) -> list[str]:
        if name not in self.layout:
            return []
        column = self.layout[name] if trait is None else self.layout[name][self.values[trait].notna()]
        return sort_naturally(map(str, column.dropna().unique()))

    def select_rows(self, rows: BoolArray | IntArray) -> Phenotypes:
        """Return the records at `rows`, which is a mask or an array of row indices."""
        tables: dict[str, Any] = {
            name: table.iloc[rows].reset_index(drop=True)
            for name, table in self._get_fields().items()
            if isinstance(table, pd.DataFrame)
        }
        return replace(self, **tables)

    def _get_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self._get_fields())
