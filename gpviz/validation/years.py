"""The years of a trial series, and its division into earlier and later records for forward validation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.labels import sort_naturally
from gpviz.errors import Unavailable
from gpviz.messages import Option
from gpviz.validation.splitters import MIN_TEST_LINES

_YEAR_PATTERN = r"(?<!\d)((?:19|20)\d\d)(?!\d)"


class ForwardStep(NamedTuple):
    """The datasets with the records before and in `year`, and the lines whose first record is in it."""

    year: str
    training_data: Dataset
    test_data: Dataset
    new_line_ids: pd.Index


def get_record_years(data: Dataset, trait: str, environment: str | None = None) -> pd.Series:
    """Return the year of each record of `trait` in `environment`, and NaN for the other records.

    The years are those of the year column or, without one, those in the names of all environments, as in "CA_2011".
    """
    assert data.phenotypes is not None
    layout, is_selected = data.phenotypes.layout, data.phenotypes.values[trait].notna()
    if environment is not None:
        is_selected &= layout["environment"] == environment
    if "year" in layout:
        return layout["year"].astype(object).map(str, na_action="ignore").where(is_selected)
    names = pd.Series(data.environments(trait), dtype=str)
    years = names.str.extract(_YEAR_PATTERN, expand=False).set_axis(names)
    if years.empty or years.hasnans:
        return pd.Series(None, index=layout.index, dtype=object)
    return layout["environment"].astype(object).map(years).where(is_selected)


def list_years(data: Dataset, trait: str, environment: str | None = None) -> list[str]:
    """Return the years in which `trait` was recorded in `environment`, in ascending order."""
    return sort_naturally(get_record_years(data, trait, environment).dropna().unique())


def iter_forward_steps(data: Dataset, trait: str, environment: str | None, line_ids: pd.Index) -> Iterator[ForwardStep]:
    """Yield a step for each year in which at least three of `line_ids` are new, and three were recorded earlier."""
    phenotypes, record_years = data.phenotypes, get_record_years(data, trait, environment)
    assert phenotypes is not None
    years = list_years(data, trait, environment)
    if (year_count := len(years)) < 2:
        raise Unavailable(
            "too_few_years",
            t"Forward validation needs records of '{trait}' in two or more years, got {year_count}. "
            t"Load phenotypes with a year column.",
        )
    step_count = 0
    for index, year in enumerate(years):
        is_earlier, is_current = record_years.isin(years[:index]).to_numpy(), record_years.isin([year]).to_numpy()
        is_trained, is_tested = (line_ids.isin(phenotypes.layout["line"][mask]) for mask in (is_earlier, is_current))
        new_line_ids = line_ids[is_tested & ~is_trained]
        if min(is_trained.sum(), len(new_line_ids)) >= MIN_TEST_LINES:
            step_count += 1
            training_data, test_data = (
                replace(data, phenotypes=phenotypes.select_rows(mask)) for mask in (is_earlier, is_current)
            )
            yield ForwardStep(year, training_data, test_data, new_line_ids)
    if not step_count:
        raise Unavailable(
            "no_new_lines",
            t"Forward validation predicts each year's new lines, but no later year has {MIN_TEST_LINES} new "
            t"genotyped lines with a value of '{trait}'. Use {Option('split', 'random')}.",
        )
