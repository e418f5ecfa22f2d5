"""The selection criterion of a cross: one trait or an index, and the selection intensity among the progeny."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
lazy from scipy.special import bdtr, ndtr

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError, validate_integer
from gpviz.messages import Option
from gpviz.selection.shortlist import build_criteria


def resolve_weights(data: Dataset, trait: str | None, weights: Mapping[str, float] | None) -> dict[str, float]:
    """Return the validated `weights`, or the weight 1 for `trait`, which may be None if `data` has one trait."""
    if weights is not None:
        if trait is not None:
            raise InputError("trait_and_weights", t"Give either {Option('trait')} or {Option('weights')}, not both.")
        return build_criteria(data, weights, None, None)["weight"].to_dict()
    if trait is None and len(traits := data.traits) > 1:
        raise InputError(
            "missing_criterion",
            t"Set {Option('trait')} to one of {traits:items}, or set {Option('weights')} for an index, with a "
            t"negative weight if lower is better.",
        )
    return {data.find_trait(trait): 1.0}


def validate_progeny_counts(n_progeny: int, n_selected: int) -> None:
    """Raise `InputError` unless 1 <= `n_selected` <= `n_progeny`."""
    if validate_integer("n_progeny", n_progeny, 1) < validate_integer("n_selected", n_selected, 1):
        raise InputError(
            "too_many_selected",
            t"{Option('n_selected')} is {n_selected:,}, but {Option('n_progeny')} is only {n_progeny:,}.",
        )


@lru_cache(maxsize=64)
def compute_selection_intensity(n_progeny: int, n_selected: int) -> float:
    """Compute the expected mean of the `n_selected` largest of `n_progeny` standard normal values."""
    x = np.linspace(-9, 9, 3601)
    selection_probabilities = bdtr(n_selected - 1, n_progeny - 1, ndtr(-x))
    return float(np.average(x, weights=np.exp(-(x**2) / 2) * selection_probabilities))
