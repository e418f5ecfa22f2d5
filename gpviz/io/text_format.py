"""The options `encoding`, `separator` and `header_row`, resolved for each input file."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from gpviz.errors import InputError, resolve_name
from gpviz.io.read_options import ReadOptions
from gpviz.messages import Option

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


@dataclass(frozen=True)
class TextFormat:
    """How the file that is the argument `role` of `load` is decoded and split. None stands for detection."""

    role: str = ""
    encoding: str = "utf-8"
    separator: str | None = None
    header_row: int | None = None  # From 1, or 0 if there is no header.

    @classmethod
    def from_options(cls, options: ReadOptions, role: str, supplied_roles: Collection[str]) -> Self:
        """Resolve `options` for the file `role`, which is one of `supplied_roles`."""
        is_main_table = role == ("phenotypes" if "phenotypes" in supplied_roles else "genotypes")
        encoding = _select_value(options.encoding, role, supplied_roles, is_default_target=True)
        separator = _select_value(options.separator, role, supplied_roles, is_default_target=is_main_table)
        header_row = _select_value(options.header_row, role, supplied_roles, is_default_target=is_main_table)
        if separator is not None and separator not in SEPARATORS.values():
            separator = SEPARATORS[resolve_name(separator.replace("\\t", "tab"), SEPARATORS, "separator")]
        if header_row is not None and not header_row.isdecimal():
            raise InputError(
                "invalid_header_row", t"{Option('header_row')} must be a row number, or 0 for none, got '{header_row}'."
            )
        return cls(role, _normalize_encoding(encoding or "utf-8"), separator, int(header_row) if header_row else None)


def _select_value(
    items: Sequence[str], role: str, supplied_roles: Collection[str], *, is_default_target: bool
) -> str | None:
    """Return the last of `items` of the form `role=value`, or else the last without a role if `is_default_target`."""
    values = {}
    for item in items:
        name, _, value = item.rpartition("=")
        values[name and resolve_name(name, supplied_roles, "supplied file")] = value
    return values.get(role, values.get("") if is_default_target else None)


def _normalize_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this rejects codecs that are not text encodings.
    except (LookupError, ValueError) as error:
        raise InputError(
            "unknown_encoding",
            t"'{encoding}' is not a text encoding. Set {Option('encoding')} to one such as windows-1252 or utf-16.",
        ) from error
    return codecs.lookup(encoding).name
