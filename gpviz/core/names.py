"""Normalization of arguments that accept one name, several names or None."""

from collections.abc import Iterable

from gpviz.errors import InputError, resolve_name

type NameSelection = str | Iterable[str] | None


def to_name_list(selection: NameSelection) -> list[str]:
    """Convert `selection` to a list of names. None gives an empty list."""
    if selection is None:
        return []
    return [selection] if isinstance(selection, str) else list(selection)


def resolve_names(selection: NameSelection, options: Iterable[str], kind: str) -> list[str]:
    """Return the `options` that `selection` names, without duplicates. None selects all of them."""
    options = list(options)
    if not (names := options if selection is None else to_name_list(selection)):
        raise InputError("empty_selection", t"No {kind} was selected. Select at least one.")
    return list(dict.fromkeys(resolve_name(name, options, kind) for name in names))
