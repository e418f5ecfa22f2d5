"""TASSEL phenotype files: version 5 (`<Phenotype>`, then a row of column types) and the older `<Trait>` format."""

import re
from dataclasses import dataclass

from gpviz.errors import InputError
from gpviz.io.tables.table import Table

_HEADER_TAG = re.compile(r"<header", re.IGNORECASE)


@dataclass(frozen=True)
class DeclaredRoles:
    """The column roles that a TASSEL file declares."""

    id_column: str
    trait_columns: list[str]
    factor_columns: list[str]


def parse_header(table: Table) -> tuple[Table, DeclaredRoles | None]:
    """Return `table` with its TASSEL header applied and the declared roles, or `table` and None for other formats."""
    rows, file_name = table.top_rows, table.name
    tags = [row[0].casefold() for row in rows[:10]]
    if "<phenotype>" in tags and (tag_index := tags.index("<phenotype>")) + 2 < len(rows):
        column_types = [cell.casefold() for cell in rows[tag_index + 1] if cell]
        header = [cell for cell in rows[tag_index + 2] if cell]
        if len(column_types) != len(header) or "taxa" not in column_types:
            raise InputError(
                "invalid_tassel_header",
                t"In the TASSEL file '{file_name}', the row after <Phenotype> must give each column's type: "
                t"taxa, data, factor or covariate.",
            )
        id_columns, trait_columns, factor_columns = (
            [heading for heading, column_type in zip(header, column_types, strict=True) if column_type == role]
            for role in ("taxa", "data", "factor")
        )
        return table.with_header(header, tag_index + 3), DeclaredRoles(id_columns[0], trait_columns, factor_columns)
    if "<trait>" in tags:
        tag_index = tags.index("<trait>")
        traits = [cell for cell in rows[tag_index][1:] if cell]
        data_start = tag_index + 1
        # A row such as `<Header name=env>` holds one label per trait.
        while data_start < len(rows) and _HEADER_TAG.match(rows[data_start][0]):
            labels = [cell for cell in rows[data_start] if cell][-len(traits) :]
            traits = [f"{trait} {label}" for trait, label in zip(traits, labels, strict=False)]
            data_start += 1
        return table.with_header(["<Trait>", *traits], data_start), DeclaredRoles("<Trait>", traits, [])
    return table, None
