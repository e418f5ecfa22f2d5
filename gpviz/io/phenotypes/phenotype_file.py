"""The reader for phenotype tables, with one row per line, per line and environment, per plot or per plant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.errors import InputError
from gpviz.io.formats import tassel
from gpviz.io.phenotypes import adjustments
from gpviz.io.phenotypes.column_checks import check_traits, check_unused_columns, find_crossed_factor
from gpviz.io.phenotypes.family_labels import check_family_labels
from gpviz.io.phenotypes.missing_codes import check_missing_codes
from gpviz.io.phenotypes.records import TextRecords, read_text_records
from gpviz.io.phenotypes.reshaping import pivot_long_format, stack_wide_traits
from gpviz.io.phenotypes.traits import PHENOTYPES_TOPIC, create_outlier_notes, read_traits
from gpviz.io.phenotypes.trial_layout import TrialLayout, detect_trial_layout, encode_levels, get_declared_columns
from gpviz.io.questions import mark_applied, record_column_roles
from gpviz.io.read_options import NO_COLUMN, OPTION_SPECS, ReadOptions
from gpviz.io.tables import headings
from gpviz.io.tables.headings import is_metadata_heading, normalize_heading
from gpviz.io.tables.table import Table, open_table
from gpviz.io.tables.values import is_number
from gpviz.messages import Note, Option

_SHARED_OPTIONS = ("id_column", "group_column", "match_ids", "decimal", "sheet")
COLUMN_OPTIONS = [
    name for name, spec in OPTION_SPECS.items() if spec.subject == "phenotypes" and name not in _SHARED_OPTIONS
]
"""The options that apply to the columns of the phenotypes, and to no other file."""

_TASSEL_MISSING_CODE, _PLINK_MISSING_CODE = "-999", "-9"


@dataclass(frozen=True, eq=False)
class PhenotypeFile:
    """An opened phenotype table, with the column roles that it declares if it is a TASSEL file."""

    table: Table
    declared_roles: tassel.DeclaredRoles | None

    @classmethod
    def from_source(cls, source: Any, sheet: str | None = None) -> PhenotypeFile:
        return cls(*tassel.parse_header(open_table(source, role="phenotypes", sheet=sheet)))

    @property
    def description(self) -> str:
        return f"TASSEL, {self.table.description}" if self.declared_roles else self.table.description

    def read_records(self, genotyped_ids: Sequence[str] | None, options: ReadOptions) -> TextRecords:
        """Read the rows with one column per trait, and match their IDs to `genotyped_ids` unless that is None."""
        if self.declared_roles and options.id_column is None:
            options = replace(options, id_column=self.declared_roles.id_column)
        records = read_text_records(self.table, PHENOTYPES_TOPIC, genotyped_ids, options)
        return pivot_long_format(records, (*options.se_column, *options.weight_column))

    def read_phenotypes(
        self,
        records: TextRecords,
        options: ReadOptions,
        line_groups: pd.Series | None = None,
        genotypes: Genotypes | None = None,
    ) -> tuple[Phenotypes, list[Note]]:
        """Parse the traits, layout and adjustments of `records`, with notes. `line_groups` is indexed by line ID."""
        mark_applied(*COLUMN_OPTIONS, "decimal")
        if format_code := self._get_missing_code(records):
            options = replace(options, missing_values=(*options.missing_values, format_code))
        if options.wide_traits:
            records, options = self._stack_environments(records, options)
        roles = _resolve_declared_roles(records, options)
        values, se_pairs = self._read_values(records, roles, options)
        empty_columns = [column for column in values if values[column].isna().all()]
        values = values.drop(columns=empty_columns)
        _require_traits(records, values)
        layout = self._detect_layout(records, roles, values, options)
        values = values.drop(columns=layout.source_columns, errors="ignore")
        values = check_missing_codes(
            records, values, layout.encode_roles("year", "environment"), options.missing_value_codes
        )
        _require_traits(records, values)
        roles = {column: role for role, columns in layout.columns_by_role.items() for column in columns} | roles
        unchecked_columns = list(roles)
        if self.declared_roles:  # Only its factors are in doubt.
            unchecked_columns += records.cells.columns.difference(self.declared_roles.factor_columns).tolist()
        _check_columns(records, layout, values, unchecked_columns, line_groups, genotypes, options)

        traits, header = list(values), list(records.cells)
        weight_pairs = adjustments.resolve_precision_columns(records, options.weight_column)
        weight_columns = adjustments.match_precision_columns(weight_pairs, traits, header, "weight_column")
        se_columns = adjustments.match_precision_columns(se_pairs, traits, header, "se_column")
        if (shared_traits := [trait for trait in se_columns if trait in weight_columns]) and options.se_column:
            raise InputError(
                "weights_and_standard_errors",
                t"{Option('se_column')} and {Option('weight_column')} both apply to {shared_traits:items}. Set one.",
            )
        se_columns = {trait: column for trait, column in se_columns.items() if trait not in weight_columns}
        roles |= dict.fromkeys(se_columns.values(), "standard error") | dict.fromkeys(traits, "trait")
        covariates, factors = ([name for name in roles if roles[name] == role] for role in ("covariate", "factor"))
        phenotypes = Phenotypes(
            layout.frame,
            values,
            adjustments.read_precisions(records, se_columns, values, options),
            adjustments.read_precisions(records, weight_columns, values, options),
            adjustments.read_covariates(records, covariates, factors, options),
        )
        roles = {column: roles.get(column, "ignored") for column in header}
        record_column_roles("phenotypes", {records.id_column: "ID"} | roles)
        notes = self._create_notes(records, layout, roles, options) + create_outlier_notes(records, values)
        if excluded_columns := empty_columns:
            text = t"Excluded because every value is missing: {excluded_columns:items}."
            notes.append(Note("empty_trait_columns", PHENOTYPES_TOPIC, text, is_warning=True))
        return _sort_records(phenotypes), notes

    def _get_missing_code(self, records: TextRecords) -> str | None:
        """Return the missing-value code that the format of the file defines, if it is a TASSEL or PLINK file."""
        if self.declared_roles:
            return _TASSEL_MISSING_CODE
        keys = list(map(normalize_heading, records.table.header[:2]))
        is_plink = keys == ["fid", "iid"] or (keys == ["column1", "column2"] and self._list_plink_id_columns(records))
        return _PLINK_MISSING_CODE if is_plink else None

    def _list_plink_id_columns(self, records: TextRecords) -> list[str]:
        """Return the remaining ID column of a headerless file that starts with FID and IID."""
        if records.id_column.endswith("column 2"):
            return ["column 1"]
        is_repeated = records.id_column == "column 1" and records.line_ids.equals(records.cells.get("column 2"))
        return ["column 2"] if is_repeated else []

    def _stack_environments(self, records: TextRecords, options: ReadOptions) -> tuple[TextRecords, ReadOptions]:
        """Apply `wide_traits`, and add the new column of environments to `env_column`."""
        labels = replace(options, trait_columns=(), extra_traits=()).list_named_columns()
        reserved_keys = set(map(normalize_heading, [*labels, *records.parent_columns]))
        candidates = [column for column in records.cells if normalize_heading(column) not in reserved_keys]
        trait_columns = [column for column in candidates if _is_possible_trait(records, column)]
        records = stack_wide_traits(records, options.wide_traits, trait_columns)
        env_columns = dict.fromkeys(
            [records.cells.columns[0], *records.resolve_columns(options.env_column or NO_COLUMN)]
        )
        return records, replace(options, env_column="+".join(env_columns))

    def _list_trait_candidates(self, records: TextRecords, roles: dict[str, str], options: ReadOptions) -> list[str]:
        if options.trait_columns:
            return [column for column, role in roles.items() if role == "trait"]
        reserved_columns = [*records.parent_columns, *self._list_plink_id_columns(records)]
        for option_value in get_declared_columns(options).values():
            reserved_columns += records.resolve_columns(option_value)

        def is_candidate(column: str) -> bool:
            if column in roles or column in reserved_columns:
                return roles.get(column) == "trait"
            if self.declared_roles:
                return not {column, column.split(" (")[0]}.isdisjoint(self.declared_roles.trait_columns)
            return not is_metadata_heading(column)

        return list(filter(is_candidate, records.cells))

    def _read_values(
        self, records: TextRecords, roles: dict[str, str], options: ReadOptions
    ) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
        """Return the numeric candidates for traits, and the standard errors as in `resolve_precision_columns`."""
        declared_traits = [column for column, role in roles.items() if role == "trait"]
        values = read_traits(records, self._list_trait_candidates(records, roles, options), declared_traits, options)
        se_columns = [
            column
            for column in values
            if column not in roles
            and adjustments.is_standard_error_heading(column, values)
            and values[column].min() >= 0
        ]
        se_columns = se_columns if len(se_columns) < values.shape[1] else []
        pairs = adjustments.resolve_precision_columns(records, options.se_column)
        return values.drop(columns=se_columns), pairs + [("", column) for column in se_columns]

    def _detect_layout(
        self, records: TextRecords, roles: dict[str, str], values: pd.DataFrame, options: ReadOptions
    ) -> TrialLayout:
        # A column of groups may also be declared as the environments.
        columns = [column for column, role in roles.items() if role != "group" or options.env_column is None]
        design_records = replace(records, cells=records.cells.drop(columns=columns))
        factor_columns = (
            [name for name in self.declared_roles.factor_columns if name not in roles] if self.declared_roles else []
        )
        has_value = values.notna().any(axis=1).to_numpy()
        layout = detect_trial_layout(design_records, options, factor_columns, has_value)
        if options.env_column is None and (column := find_crossed_factor(design_records, layout, values)):
            options = replace(options, env_column="+".join([*layout.columns_by_role.get("environment", []), column]))
            return detect_trial_layout(design_records, options, factor_columns, has_value)
        return layout

    def _create_notes(
        self, records: TextRecords, layout: TrialLayout, roles: dict[str, str], options: ReadOptions
    ) -> list[Note]:
        columns_by_role: dict[str, list[str]] = {}
        for column, role in roles.items():
            columns_by_role.setdefault(role, []).append(column)
        file_name, id_column, traits = self.table.name, records.id_column, columns_by_role.pop("trait")
        record_count, line_count = len(records.line_ids), records.line_ids.nunique()
        text = t"'{file_name}': {self.description}; {record_count:,} records of {line_count:,} "
        text += (
            t"{'hybrids' if records.is_hybrid else 'lines'}, with IDs from '{id_column}'. Traits: {traits:items 12}."
        )
        notes = [Note("phenotype_format", PHENOTYPES_TOPIC, text, excluded_columns=[id_column])]
        excluded_columns = columns_by_role.pop("ignored", [])
        columns_by_role.pop("group", None)
        if columns_by_role := layout.columns_by_role | columns_by_role:
            clauses = [t"{role} from {columns:items}" for role, columns in columns_by_role.items()]
            used_columns = [column for columns in columns_by_role.values() for column in columns]
            text = t"Trial design: {clauses:join ; }."
            notes.append(Note("layout_columns", PHENOTYPES_TOPIC, text, excluded_columns=used_columns))
        if excluded_columns:
            notes.append(Note("unused_columns", PHENOTYPES_TOPIC, t"Columns not used: {excluded_columns:items 12}."))
        notes += records.notes
        if records.id_match:
            consequence = "are not parents" if records.is_hybrid else "have no record"
            notes += records.id_match.create_notes(PHENOTYPES_TOPIC, consequence)
        if record_count > line_count and options.env_column is None and "environment" not in layout.columns_by_role:
            line_ids = records.line_ids[records.line_ids.duplicated()].unique()
            text = t"Lines with several records ({line_ids:items 3}) are fitted as replicates at one site, because no "
            text += t"column names sites. Otherwise set {Option('env_column')}."
            notes.append(Note("assumed_single_site", PHENOTYPES_TOPIC, text, is_warning=not layout.columns_by_role))
        return notes


def _resolve_declared_roles(records: TextRecords, options: ReadOptions) -> dict[str, str]:
    """Return the role that `options` give each column outside the layout. Raise if they give one column two."""
    pairs = [
        (records.resolve_column(name), role)
        for role, names in (
            ("trait", (*options.trait_columns, *options.extra_traits)),
            ("ignored", options.ignored_columns),
            ("covariate", options.covariates),
            ("factor", options.factors),
        )
        for name in names
    ]
    for role, names in (("standard error", options.se_column), ("weight", options.weight_column)):
        pairs += [(column, role) for _, column in adjustments.resolve_precision_columns(records, names)]
    layout_pairs = [
        (column, "design")
        for value in get_declared_columns(options).values()
        for column in records.resolve_columns(value)
    ]
    for column, role_count in Counter(column for column, _ in {*pairs, *layout_pairs}).items():
        if role_count > 1:
            roles = sorted({role for name, role in pairs + layout_pairs if name == column})
            raise InputError("conflicting_roles", t"Column '{column}' was given the roles {roles:items}. Keep one.")
    group_index = headings.find_heading(records.cells, [normalize_heading(options.group_column or "")])
    group_roles = (
        {} if group_index is None or not options.group_column else {records.cells.columns[group_index]: "group"}
    )
    return group_roles | dict(pairs)


def _is_possible_trait(records: TextRecords, column: str) -> bool:
    return not is_metadata_heading(column) and any(map(is_number, records.cells[column].unique()))


def _require_traits(records: TextRecords, values: pd.DataFrame) -> None:
    if values.isna().all(axis=None):
        file_name, id_column, columns = records.table.name, records.id_column, list(records.cells)
        other_columns = t" (its other columns are {columns:items 8})" if columns else t""
        raise InputError(
            "no_trait_columns",
            t"'{file_name}' has no trait values beside the IDs in '{id_column}'{other_columns}. A trait is a "
            t"column of numbers that are not all missing; name one with {Option('trait_columns')}.",
        )


def _check_columns(
    records: TextRecords,
    layout: TrialLayout,
    values: pd.DataFrame,
    unchecked_columns: list[str],
    line_groups: pd.Series | None,
    genotypes: Genotypes | None,
    options: ReadOptions,
) -> None:
    """Check the traits and the unused columns, except `unchecked_columns`."""
    group_index = headings.find_heading(records.cells, headings.GROUP)
    groups = None if line_groups is None else encode_levels(records.line_ids.map(line_groups))
    if groups is None and group_index is not None:
        groups = encode_levels(records.cells.iloc[:, group_index])
    detected_traits = [column for column in values if column not in unchecked_columns]
    label_columns = [] if genotypes is None else check_family_labels(records, values[detected_traits], genotypes)
    detected_traits = [column for column in detected_traits if column not in label_columns]
    doubtful_columns, index_columns = check_traits(records, layout, values[detected_traits], groups)
    unused_columns = [
        column
        for column in records.cells
        if column not in unchecked_columns
        and (column not in values or column in index_columns)
        # With `trait_columns`, the other numeric columns are traits that were not chosen.
        and not (options.trait_columns and _is_possible_trait(records, column))
    ]
    trait_values = values.drop(columns=[*label_columns, *doubtful_columns, *index_columns])
    check_unused_columns(records, layout, trait_values, unused_columns, groups, options)


def _sort_records(phenotypes: Phenotypes) -> Phenotypes:
    """Sort the records by all columns, so that no result depends on the row order of the file."""
    tables = (
        phenotypes.layout,
        phenotypes.values,
        phenotypes.standard_errors,
        phenotypes.weights,
        phenotypes.covariates,
    )
    keys = [pd.factorize(column, sort=True)[0] for table in tables if table is not None for _, column in table.items()]
    return phenotypes.select_rows(np.lexsort(keys[::-1]))
