"""Datasets in which named sets of lines take the role of groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from gpviz.core.dataset import Dataset, subset
from gpviz.core.provenance import record_provenance
from gpviz.errors import InputError
from gpviz.messages import format_count


@record_provenance
def select_line_set(data: Dataset, *, name: str, lines: Sequence[str]) -> Dataset:
    """Return the subset `lines` of `data`, labelled with `name`. The lines keep their groups."""
    return replace(subset(data, lines), name=f"{data.name}, {name}")


@record_provenance
def assign_groups(data: Dataset, *, groups: Mapping[str, Sequence[str]]) -> Dataset:
    """Return `data` with only `groups`, the line IDs by group name, so that an analysis can refer to those names."""
    labels = pd.concat([pd.Series(name, pd.Index(ids, dtype=object), dtype=object) for name, ids in groups.items()])
    if labels.index.has_duplicates:
        names, line_count = " and ".join(f"'{name}'" for name in groups), int(labels.index.duplicated().sum())
        raise InputError(
            "overlapping_groups",
            t"{names} have {format_count(line_count, 'line')} in common. Choose sets that do not overlap.",
        )
    return replace(data, user_groups=labels)
