"""Validation and defaults for the `sizes` argument of training-set studies."""

from collections.abc import Sequence

import numpy as np

from gpviz.errors import InputError
from gpviz.messages import Option

type Sizes = int | Sequence[int] | None

_DEFAULT_SIZES = (50, 100, 150, 200, 300)  # as in Bustos-Korts et al. (2016)


def resolve_sizes(sizes: Sizes, min_size: int, max_size: int) -> list[int]:
    """Return the distinct `sizes` in ascending order.

    For None, return the `_DEFAULT_SIZES` from `min_size` to 90% of `max_size`. If there are fewer than two, return the
    quartiles of the range from `min_size` to `max_size`.
    """
    if sizes is None:
        default_sizes = [size for size in _DEFAULT_SIZES if min_size <= size <= 0.9 * max_size]
        quartiles = {min_size + max(max_size - min_size, 0) * quartile // 4 for quartile in (1, 2, 3)}
        return default_sizes if len(default_sizes) > 1 else sorted(quartiles)
    unique_sizes = np.unique(sizes)
    if unique_sizes.dtype.kind not in "iu":
        raise InputError("invalid_sizes", t"{Option('sizes')} must be one or more integers, got {sizes!r}.")
    return unique_sizes.tolist()
