"""Conversion of long and wide phenotype tables to one row per record and one column per trait."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from gpviz.errors import InputError
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.tables import headings
from gpviz.io.tables.headings import expand_names, find_heading, normalize_heading
from gpviz.io.tables.values import is_number
from gpviz.messages import Option

UNSPECIFIED_ENVIRONMENT = "unspecified"

# The headings of a long-format table, which has a column of trait names and a column of values.
_TRAIT_NAME_KEYS = expand_names("trait traitname traits variable observationvariablename")
_FALLBACK_TRAIT_NAME_KEYS = expand_names("phenotype parameter measure name")  # Only if a line has several labels.
_VALUE_KEYS = expand_names(
    "value traitvalue observation values blue blup estimate mean score result measurement phenotype"
)
_VALUE_METADATA_KEYS = expand_names("sd pev reliability n unit units")
_SE_SUFFIX = re.compile(r"[ _.-]se$", re.IGNORECASE)


def pivot_long_format(records: TextRecords, precision_columns: Collection[str]) -> TextRecords:
    """Pivot a column of trait names and a column of values to one column per trait. Other tables are unchanged.

    Standard errors and the declared `precision_columns` become one column per trait, such as `Yield SE`.
    """
    cells = records.cells
    name_index, value_index = find_heading(cells, _TRAIT_NAME_KEYS), find_heading(cells, _VALUE_KEYS)
    if name_index is None and (name_index := find_heading(cells, _FALLBACK_TRAIT_NAME_KEYS)) is not None:
        labels = cells.iloc[:, name_index]
        if labels.groupby(records.line_ids).nunique().max() < 2 or any(map(is_number, labels.unique())):
            return records
    if name_index is None or value_index is None or name_index == value_index:
        return records
    trait_names, values = cells.iloc[:, name_index], cells.iloc[:, value_index]
    factors = cells.drop(columns=[trait_names.name, values.name])
    precision_keys = {*headings.STANDARD_ERROR, *map(normalize_heading, precision_columns)}
    sources = {f" {column}": cells[column] for column in factors if normalize_heading(column) in precision_keys}
    # A column that describes one value, such as its unit, is neither a trait nor a design factor.
    factors = factors.loc[:, ~factors.columns.map(normalize_heading).isin([*precision_keys, *_VALUE_METADATA_KEYS])]
    keys = [records.line_ids, *(factors[column] for column in factors)]
    replicate_indices = values.groupby([*keys, trait_names]).cumcount()
    row_indices = values.groupby([*keys, replicate_indices], sort=False).ngroup()
    is_first = ~row_indices.duplicated()
    wide_cells, trait_cells = factors[is_first].reset_index(drop=True), {}
    for trait in trait_names.unique():
        if trait and trait not in factors:
            is_trait = trait_names == trait
            for suffix, source in ({"": values} | sources).items():
                column = source[is_trait].set_axis(row_indices[is_trait])
                trait_cells[trait + suffix] = column.reindex(wide_cells.index, fill_value="")
    wide_cells = pd.concat([wide_cells, pd.DataFrame(trait_cells)], axis=1)
    return replace(records, cells=wide_cells, line_ids=records.line_ids[is_first].reset_index(drop=True))


def stack_wide_traits(records: TextRecords, declarations: Sequence[str], trait_columns: Sequence[str]) -> TextRecords:
    """Stack the columns of each trait in `declarations`, and name their environments in a new first column.

    The other `trait_columns` were measured once, so they go to separate records in `UNSPECIFIED_ENVIRONMENT`.
    """
    sources: dict[str, dict[str, str]] = {}  # Environment -> new heading -> heading in the file.
    for declaration in declarations:
        trait, environments = _resolve_wide_trait(records, declaration)
        for column, label in environments.items():
            environment = _SE_SUFFIX.sub("", label)
            sources.setdefault(environment, {})[trait if environment == label else f"{trait} SE"] = column
    stacked_columns = {column for columns in sources.values() for column in columns.values()}
    if other_traits := [column for column in trait_columns if column not in stacked_columns]:
        sources[UNSPECIFIED_ENVIRONMENT] = {column: column for column in other_traits}
    shared_cells = records.cells.drop(columns=[*stacked_columns, *other_traits])
    heading = headings.make_headings_unique([*records.cells, "environment"])[-1]
    parts = [
        pd.DataFrame({heading: environment, **shared_cells, **{new: records.cells[old] for new, old in names.items()}})
        for environment, names in sources.items()
    ]
    line_ids = pd.concat([records.line_ids] * len(parts), ignore_index=True)
    return replace(records, cells=pd.concat(parts, ignore_index=True).astype(object).fillna(""), line_ids=line_ids)


def _resolve_wide_trait(records: TextRecords, declaration: str) -> tuple[str, dict[str, str]]:
    """Parse `yield` or `yield=Ames+Boone`. Return the trait, and the environment of each of its columns."""
    trait, _, listing = (part.strip() for part in declaration.partition("="))
    pattern = re.compile(rf"^{re.escape(trait)}(?![a-z])[\W_]*|[\W_]+{re.escape(trait)}$", re.IGNORECASE)
    columns = records.resolve_columns(listing) if listing else list(filter(pattern.search, records.cells))
    if len(columns) < 2:
        file_name = records.table.name
        raise InputError(
            "wide_trait_not_found",
            t"Fewer than two headings in '{file_name}' start or end with '{trait}'. List its columns, as in "
            t"{Option('wide_traits', f'{trait}=Ames+Boone')}.",
        )
    return trait, {column: pattern.sub("", column, count=1) or column for column in columns}
