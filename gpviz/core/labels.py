"""Natural sort order for line IDs and for marker, chromosome and group names."""

import re
from collections.abc import Iterable

_DIGITS = re.compile(r"[0-9]+")


def get_natural_sort_key(label: str) -> tuple[str, str]:
    """Return a case-insensitive sort key that compares digit runs numerically, so that `Chr2` precedes `Chr10`."""
    return _DIGITS.sub(lambda match: match[0].zfill(24), label.casefold()), label


def sort_naturally(labels: Iterable[str]) -> list[str]:
    """Return `labels` sorted by `get_natural_sort_key`."""
    return sorted(labels, key=get_natural_sort_key)
