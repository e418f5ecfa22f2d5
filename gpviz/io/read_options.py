"""The options that control how input files are read. The command line and the Data page are built from them.

This module imports neither NumPy nor pandas, because `gpviz --help` depends on it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

from gpviz.errors import InputError, resolve_name
from gpviz.messages import Option
lazy from gpviz.io.tables.text import format_cell

NO_COLUMN = "none"
"""The value of a `*_column` option that disables the column. In a list option, it stands for the empty set."""

MAX_PLOIDY = 16

FILE_ROLES = ("genotypes", "map", "phenotypes", "groups", "pedigree")
"""The arguments of `load` that are files."""

_CHECKED_SUBJECTS: tuple[str, ...] = (
    "genotypes",
    "map",
    "phenotypes",
    "text files",
)  # The inputs whose readers call `mark_applied`.

type OptionKind = Literal["column", "integer", "choice", "text", "list", "columns", "pair"]
type OptionSubject = Literal["genotypes", "map", "phenotypes", "text files", "analysis"]


@dataclass(frozen=True)
class OptionSpec:
    """The name and metadata of one field of `ReadOptions`."""

    name: str
    kind: OptionKind
    subject: OptionSubject  # The input that the option applies to.
    label: str  # The label of its control on the Data page.
    help: str  # The help text of its command-line flag.
    choices: tuple[str, ...]  # Empty unless `kind` is "choice".
    flag: str  # The name of its command-line flag, if that is not `name`.

    @property
    def is_repeatable(self) -> bool:
        return self.kind in ("list", "columns")

    def normalize_value(self, value: Any) -> Any:
        """Validate `value` and convert it to the type of the field."""
        if value is None:
            return () if self.is_repeatable else None
        match self.kind:
            case "column":
                return format_cell(value) or None
            case "integer":
                return _validate_ploidy(value)
            case "choice":
                return resolve_name(value, self.choices, f"{self.name} setting")
            case "text":
                return str(value)
        items = tuple(map(format_cell, [value] if isinstance(value, str | Real) else value))
        if self.kind == "pair" and len(set(items)) != 2 and [item.casefold() for item in items] != [NO_COLUMN]:
            raise InputError(
                "invalid_column_pair", t"{Option(self.name)} must name two different columns, got {items:items}."
            )
        return items


def _validate_ploidy(ploidy: Any) -> int:
    if ploidy not in range(1, MAX_PLOIDY + 1):
        raise InputError(
            "invalid_ploidy", t"{Option('ploidy')} must be an integer from 1 to {MAX_PLOIDY}, got {ploidy!r}."
        )
    return int(ploidy)


def _define_option(
    kind: OptionKind, subject: OptionSubject, label: str, help_text: str, choices: tuple[str, ...] = (), flag: str = ""
) -> Any:
    metadata = {"kind": kind, "subject": subject, "label": label, "help": help_text, "choices": choices, "flag": flag}
    return field(default=() if kind in ("list", "columns") else None, metadata=metadata)


def _define_column_option(label: str) -> Any:
    return _define_option("column", "phenotypes", label, f"the column that holds the {label[0].lower()}{label[1:]}")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading keywords of `gpviz.load`, validated and normalized on construction.

    The default of each field, None or an empty tuple, means that the value is inferred from the file.
    """

    id_column: str | None = _define_column_option("Line IDs")
    group_column: str | None = _define_column_option("Groups")
    env_column: str | None = _define_column_option("Environments")
    block_column: str | None = _define_column_option("Blocks")
    subblock_column: str | None = _define_column_option("Blocks within replicates")
    year_column: str | None = _define_column_option("Years")
    row_column: str | None = _define_column_option("Field rows")
    col_column: str | None = _define_column_option("Field columns")
    ploidy: int | None = _define_option(
        "integer", "genotypes", "Ploidy", "the number of alleles in a call (default: inferred from the genotypes)"
    )
    markers_in: str | None = _define_option(
        "choice",
        "genotypes",
        "Markers are in",
        "whether a genotype table has its markers in rows or in columns",
        ("rows", "columns"),
    )
    coding: str | None = _define_option(
        "choice",
        "genotypes",
        "Genotype coding",
        "the coding of numeric genotypes: dosage (0/1/2, 0-4), centred (-1/0/1), proportion (0/1, 0/0.5/1) "
        "or het-last (0 and 1 are the homozygotes, 2 the heterozygote)",
        ("dosage", "centred", "proportion", "het-last"),
    )
    not_markers: tuple[str, ...] = _define_option(
        "list",
        "genotypes",
        "Not markers",
        "a column or row of a genotype table that holds no calls, such as a trait; none if all are markers",
    )
    missing_calls: tuple[str, ...] = _define_option(
        "list", "genotypes", "Codes for a missing call", "an additional code for a missing genotype call, such as 9"
    )
    vcf_field: str | None = _define_option(
        "choice",
        "genotypes",
        "VCF field",
        "the VCF field to read: calls (GT), dosages (DS) or read counts (AD) (default: the first that is present)",
        ("GT", "DS", "AD"),
    )
    vcf_records: str | None = _define_option(
        "choice",
        "genotypes",
        "VCF records",
        "the VCF records to keep: those that passed its filters (the default), or all",
        ("passed", "all"),
    )
    repeated_lines: str | None = _define_option(
        "choice",
        "genotypes",
        "Repeated line IDs",
        "for an ID that is genotyped more than once: merge its samples, keep the first, or drop them all",
        ("merge", "first", "drop"),
    )
    map_unit: str | None = _define_option(
        "choice", "map", "Positions are in", "the unit of the marker positions", ("bp", "kb", "Mb", "cM")
    )
    match_ids: str | None = _define_option(
        "choice",
        "phenotypes",
        "Match IDs",
        "for IDs that differ only in letter case, punctuation, leading zeros or a prefix or suffix added by software: "
        "exact keeps them separate, loose joins them",
        ("exact", "loose"),
    )
    trait_columns: tuple[str, ...] = _define_option(
        "columns", "phenotypes", "Trait columns", "a column to read as a trait (default: all numeric columns)"
    )
    extra_traits: tuple[str, ...] = _define_option(
        "columns", "phenotypes", "Also traits", "a column to read as a trait besides those detected", flag="extra_trait"
    )
    ignored_columns: tuple[str, ...] = _define_option(
        "columns", "phenotypes", "Ignored columns", "a phenotype column to leave out", flag="ignore_column"
    )
    covariates: tuple[str, ...] = _define_option(
        "columns",
        "phenotypes",
        "Covariates",
        "a column to fit as a fixed effect: a regression if it holds numbers, and otherwise a factor",
        flag="covariate",
    )
    factors: tuple[str, ...] = _define_option(
        "columns", "phenotypes", "Factors", "a column to fit as a fixed factor, even if it holds numbers", flag="factor"
    )
    se_column: tuple[str, ...] = _define_option(
        "list", "phenotypes", "Standard errors", "a column of standard errors, or Yield=SE to name its trait"
    )
    weight_column: tuple[str, ...] = _define_option(
        "list", "phenotypes", "Weights", "a column of weights (inverse error variances), or Yield=w to name its trait"
    )
    parent_columns: tuple[str, ...] | None = _define_option(
        "pair", "phenotypes", "Parent columns", "the two columns that hold the parents of each hybrid or progeny"
    )
    wide_traits: tuple[str, ...] = _define_option(
        "list",
        "phenotypes",
        "Traits with a column per environment",
        "a trait with one column per environment: yield for yield_E1, yield_E2 and so on, or yield=Ames+Boone",
        flag="wide_trait",
    )
    missing_values: tuple[str, ...] = _define_option(
        "list",
        "phenotypes",
        "Codes for a missing value",
        "an additional code for a missing trait value, such as 0, dead, or Height=99 for one trait",
    )
    decimal: str | None = _define_option(
        "choice",
        "phenotypes",
        "Decimal mark",
        "the decimal mark of trait values and positions, if a number such as 1,234 is ambiguous",
        ("point", "comma"),
    )
    sheet: str | None = _define_option(
        "text", "phenotypes", "Worksheet", "the worksheet of an xlsx workbook that holds the phenotypes"
    )
    encoding: tuple[str, ...] = _define_option(
        "list",
        "text files",
        "Text encoding",
        "the encoding of all text files, such as windows-1252, or phenotypes=utf-16 for one file (default: utf-8)",
    )
    separator: tuple[str, ...] = _define_option(
        "list",
        "text files",
        "Separator",
        "the separator of the phenotypes: comma, semicolon, tab, bar or space; or map=tab for another file",
    )
    header_row: tuple[str, ...] = _define_option(
        "list",
        "text files",
        "Header row",
        "the row number of the phenotypes' header, or 0 if there is none; or genotypes=3 for another file",
    )
    response: str | None = _define_option(
        "choice",
        "analysis",
        "Line values",
        "the line values that models are trained on: weighted BLUEs (the default) or BLUPs",
        ("blue", "blup"),
    )
    group_effect: str | None = _define_option(
        "choice",
        "analysis",
        "Group differences",
        "whether a difference between groups that the markers do not explain is genetic, environmental or not fitted",
        ("genetic", "environment", "none"),
    )

    def __post_init__(self) -> None:
        for name, spec in OPTION_SPECS.items():
            object.__setattr__(self, name, spec.normalize_value(getattr(self, name)))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create options from `values` by field name. Raise `unknown_read_option` for any other name."""
        for name in values:
            if name not in OPTION_SPECS:
                raise InputError(
                    "unknown_read_option",
                    t"There is no reading option '{name}'. The options are: {', '.join(OPTION_SPECS)}.",
                )
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, as JSON-serializable values."""
        values = {name: getattr(self, name) for name in OPTION_SPECS}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value not in (None, ())
        }

    def list_named_columns(self) -> list[str]:
        """Return the phenotype columns that the options give a role other than the line ID."""
        names = [name for name, spec in OPTION_SPECS.items() if spec.kind == "column" and name != "id_column"]
        values = [value for name in names if (value := getattr(self, name))]
        columns = [*values, *(part for value in values for part in value.split("+")), *(self.parent_columns or ())]
        columns += [item.rpartition("=")[2] for item in (*self.se_column, *self.weight_column)]
        lists = (getattr(self, name) for name, spec in OPTION_SPECS.items() if spec.kind == "columns")
        return [*columns, *(column for items in lists for column in items if column)]

    def check_applied(self, applied_options: Collection[str]) -> None:
        """Raise `inapplicable_option` for the first option that is set but is not among `applied_options`."""
        for name in self.to_dict():
            if name not in applied_options and OPTION_SPECS[name].subject in _CHECKED_SUBJECTS:
                raise InputError(
                    "inapplicable_option",
                    t"{Option(name)} has no effect on these files. Remove it.",
                    option=name,
                )

    @cached_property
    def missing_call_codes(self) -> frozenset[str]:
        """`missing_calls`, stripped and case-folded for comparison with cells."""
        return _normalize_codes(self.missing_calls)

    @cached_property
    def missing_value_codes(self) -> frozenset[str]:
        """`missing_values`, stripped and case-folded for comparison with cells."""
        return _normalize_codes(self.missing_values)


def _normalize_codes(codes: Iterable[str]) -> frozenset[str]:
    return frozenset(code.strip().casefold() for code in codes)


def is_no_column(value: str | None) -> bool:
    """Return True if the option value `value` is `NO_COLUMN`, ignoring case."""
    return value is not None and value.casefold() == NO_COLUMN


OPTION_SPECS = {option.name: OptionSpec(option.name, **option.metadata) for option in fields(ReadOptions)}
"""The metadata of each option by name, in display order."""

OPTION_LABELS = {name: spec.label for name, spec in OPTION_SPECS.items()}
