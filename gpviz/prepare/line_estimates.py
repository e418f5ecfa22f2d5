"""The result of stage 1 of the two-stage analysis: the line values and error variances that stage 2 is fitted to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.environment_links import EnvironmentLinks
from gpviz.core.records import Records


@dataclass(frozen=True, eq=False)
class LineEstimates:
    """The stage-1 values of one trait, for lines with and without genotypes.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each line and cohort.

        - `line`: the line ID
        - `cohort`: the code, from 0, of a set of environments whose lines stage 1 can compare. Stage 2 fits an
          intercept for each cohort. A line that was grown in several cohorts has a row in each.
        - `value`: the line's value
        - `error_variance`: the error variance of `value`; NaN in every row if it cannot be estimated
        - `weight`: 1 / `error_variance` if that is known, and otherwise a relative weight
        - `records`: the number of records behind `value`
    covariates : pandas.DataFrame
        The same rows, with the numeric design columns of the covariates that stage 2 fits. It may have no columns.
    response : str
        "blue" or "blup".
    """

    table: pd.DataFrame
    covariates: pd.DataFrame
    response: str

    @property
    def has_error_variances(self) -> bool:
        """Whether the weights are the reciprocals of known error variances, rather than relative."""
        return bool(self.table["error_variance"].notna().all())

    def locate_rows(self, line_ids: pd.Index) -> IntArray:
        """Return the indices of the rows of `table` that `build_records(line_ids)` uses, in its order."""
        line_index = line_ids.get_indexer(self.table["line"])
        rows = np.flatnonzero(line_index >= 0)
        return rows[np.lexsort((line_index[rows], self.table["cohort"].to_numpy()[rows]))]

    def build_records(self, line_ids: pd.Index, seed: int = 0) -> Records:
        """Build the stage-2 records of the lines in `line_ids`, which `Records.line` indexes."""
        rows = self.locate_rows(line_ids)
        table = self.table.iloc[rows]
        is_weighted = table["weight"].nunique() > 1
        records = Records(
            line_ids.get_indexer(table["line"]),
            table["value"].to_numpy(),
            environment=table["cohort"].to_numpy() if table["cohort"].nunique() > 1 else None,
            seed=seed,
            weights=table["weight"].to_numpy() if is_weighted else None,
            fixed_design=self.covariates.to_numpy(dtype=float)[rows] if self.covariates.shape[1] else None,
            environment_links=self._build_links(line_ids) if table["cohort"].nunique() > 1 else None,
        )
        if not (self.has_error_variances and len(records)):
            return records
        return records.with_error_variances(table["error_variance"].to_numpy())

    def _build_links(self, line_ids: pd.Index) -> EnvironmentLinks | None:
        """Build the links from the lines outside `line_ids` that are in several cohorts; None if there are none."""
        table = self.table[~self.table["line"].isin(line_ids) & self.table["line"].duplicated(keep=False)]
        if table.empty:
            return None
        cohorts, values, weights = (table[name].to_numpy() for name in ("cohort", "value", "weight"))
        return EnvironmentLinks.from_records(
            pd.factorize(table["line"])[0], cohorts, values, weights, self.table["cohort"].max() + 1
        )
