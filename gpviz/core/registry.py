"""Registries of named models, transforms and samplers, from which menus and `--help` texts are built."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpviz.errors import resolve_name


@dataclass(frozen=True)
class RegistryEntry:
    """A named object. `target` is the object itself, or a "module:attribute" reference that is imported on demand."""

    name: str
    label: str
    target: Any
    description: str = ""

    def load(self) -> Any:
        """Return the object that `target` refers to."""
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target


class Registry:
    """Entries in insertion order, with case-insensitive lookup by name. `kind` is their noun in error messages."""

    def __init__(self, kind: str, *entries: RegistryEntry) -> None:
        self.kind = kind
        self._entries = {entry.name: entry for entry in entries}

    def add_entry(self, entry: RegistryEntry) -> None:
        """Add `entry`, replacing any entry with the same name."""
        self._entries[entry.name] = entry

    def __getitem__(self, name: str) -> RegistryEntry:
        return self._entries[resolve_name(name, self._entries, self.kind)]

    def __iter__(self) -> Iterator[RegistryEntry]:
        return iter(self._entries.values())

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    @property
    def names_by_label(self) -> dict[str, str]:
        """The mapping from display label to name that selection widgets take."""
        return {entry.label: entry.name for entry in self}
