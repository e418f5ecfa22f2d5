"""The row selection and the method text that the figures of a design study share."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from gpviz.errors import Unavailable
from gpviz.sampling.registry import get_method_label
from gpviz.validation.design_study_result import DesignStudy, filter_rows
from gpviz.validation.design_tables import get_model_label

_SUBSET_FORMATS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "model": ("Model", get_model_label),
    "size": ("Set size", "{:,}".format),
    "method": ("Method", get_method_label),
}

METHOD_TEXT = """
    Each realization draws a new training set, fits the model to it, and correlates predicted with observed values.
    Means are taken on Fisher's z scale. A **common test set** is held out before any method selects lines, and only
    "Targeted best" is given its genotypes. **Leftovers** are the lines outside a training set, as in the coverage
    paper; a method can then win by leaving out lines that are easy to predict. Standard errors describe the sampling
    of sets from this panel.
"""


def select_rows(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """Return `filter_rows(table, **values)`. Raise `no_matching_fits` if that is empty."""
    if (rows := filter_rows(table, **values)).empty:
        raise Unavailable(
            "no_matching_fits", t"The study has no result for this choice yet. Choose another, or let it run."
        )
    return rows


def define_subset(*names: str) -> Callable[..., dict[str, str]]:
    """Return the `subset` function of a figure that shows one value of each of the options `names`."""

    def get_subset(result: DesignStudy, **options: Any) -> dict[str, str]:
        row = select_rows(result.table, **{name: options.get(name) for name in names}).iloc[0]
        return {
            label: format_value(row[name]) for name, (label, format_value) in _SUBSET_FORMATS.items() if name in names
        }

    return get_subset
