"""Validation of the arguments of `allocate_lines`, and their conversion to limits and variances."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.names import to_name_list
from gpviz.environments.allocation_search import PlotLimits
from gpviz.errors import InputError, resolve_name, validate_integer
from gpviz.messages import Option
from gpviz.models.multi_environment import fit_environments
from gpviz.transforms.features import Features

DEFAULT_ENVIRONMENT_COUNT = 4
_DEFAULT_CORRELATION = 0.5
_DEFAULT_HERITABILITY = 0.5
_MIN_ERROR_FRACTION = 0.01  # of the genetic variance; a REML estimate can be 0
_MIN_PLOTS = 2


def parse_counts(entries: Iterable[str], parameter: str) -> dict[str, int]:
    """Parse the non-blank `entries` of `parameter`: each a name, then "=", a comma or a tab, then an integer."""
    counts: dict[str, int] = {}
    for entry in filter(None, map(str.strip, entries)):
        match = re.fullmatch(r"(.+?)\s*[=,\t]\s*(\d+)", entry)
        if match is None or match[1] in counts:
            raise InputError(
                "invalid_counts",
                t"{Option(parameter)} must give each name once, with a whole number, as in A=3. Got '{entry}'.",
                parameter=parameter,
            )
        counts[match[1]] = int(match[2])
    return counts


def resolve_budgets(
    data: Dataset,
    n_plots: int | Mapping[str, int] | None,
    environments: int | Sequence[str] | None,
    covariance: pd.DataFrame | None,
) -> pd.Series:
    """Return the number of plots by environment name."""
    known_names = data.environments() if covariance is None else list(map(str, covariance.columns))
    if isinstance(n_plots, Mapping):
        if environments is not None:
            raise InputError(
                "conflicting_environments",
                t"{Option('n_plots')} already names the environments. Omit {Option('environments')}.",
            )
        names = list(map(str, n_plots))
    elif environments is None and len(known_names) > 1:
        names = known_names
    elif environments is None or isinstance(environments, Integral):
        count = DEFAULT_ENVIRONMENT_COUNT if environments is None else validate_integer("environments", environments, 1)
        names = [f"Site {index + 1}" for index in range(count)]
    else:
        names = list(dict.fromkeys(map(str, to_name_list(environments))))  # type: ignore[arg-type]
    if not names:
        raise InputError("empty_selection", t"No environment was selected. Select at least one.")
    counts = list(n_plots.values()) if isinstance(n_plots, Mapping) else [n_plots] * len(names)
    default_count = max(-(-data.n_lines // len(names)), _MIN_PLOTS)
    budgets = [default_count if count is None else validate_integer("n_plots", count, _MIN_PLOTS) for count in counts]
    return pd.Series(budgets, pd.Index(names, name="environment"))


def build_limits(
    data: Dataset,
    budgets: pd.Series,
    check_lines: str | Sequence[str] | None,
    max_plots: int | None,
    seed_limits: Mapping[str, int] | None,
) -> PlotLimits:
    """Build the limits, and raise an error unless some design meets them."""
    environment_count = len(budgets)
    limit = environment_count if max_plots is None else validate_integer("max_plots", max_plots, 1)
    line_limits = np.full(data.n_lines, min(limit, environment_count))
    is_check = np.isin(np.arange(data.n_lines), data.genotypes.locate_lines(to_name_list(check_lines), "checks"))
    line_limits[is_check] = environment_count
    for index, count in zip(
        data.genotypes.locate_lines(list(seed_limits or {}), "lines with a seed limit"),
        (seed_limits or {}).values(),
        strict=True,
    ):
        line_limits[index] = min(validate_integer("seed_limits", count, 0), line_limits[index])
    if line_ids := list(data.line_ids[is_check & (line_limits < environment_count)]):
        raise InputError(
            "check_without_seed",
            t"A check needs {environment_count:count plot}, but {Option('seed_limits')} gives {line_ids:items} fewer.",
        )
    if (check_count := int(is_check.sum())) > (min_budget := int(budgets.min())):
        raise InputError(
            "too_many_checks",
            t"{Option('check_lines')} has {check_count:,} lines, "
            t"but {Option('n_plots')} gives an environment {min_budget:,}.",
        )
    limits, plot_count = PlotLimits(budgets.to_numpy(), line_limits, is_check), int(budgets.sum())
    if not limits.is_feasible():
        line_count, available_count = int(np.count_nonzero(line_limits)), int(line_limits.sum())
        raise InputError(
            "too_many_plots",
            t"The {plot_count:,} plots cannot be filled: {line_count:count line has/lines have} seed for "
            t"{available_count:,} in all, and a line has at most one plot in an environment. Decrease "
            t"{Option('n_plots')}, or allow more plots for each line.",
        )
    return limits


class TrialVariances(NamedTuple):
    """G, the error variance of a plot in each environment, and a phrase that says where they came from."""

    covariance: FloatArray
    error_variances: FloatArray
    source: str


def resolve_variances(
    data: Dataset,
    names: Sequence[str],
    features: Features,
    *,
    trait: str | None,
    covariance: pd.DataFrame | None,
    correlation: float | None,
    h2: float | None,
) -> TrialVariances:
    """Take G from `covariance` or `correlation`, or else estimate it if `data` has records in the environments."""
    if h2 is not None and not (isinstance(h2, Real) and 0 < h2 < 1):
        raise InputError("invalid_heritability", t"{Option('h2')} must be above 0 and below 1, got {h2!r}.")
    if sum(value is not None for value in (trait, covariance, correlation)) > 1:
        raise InputError(
            "conflicting_covariances",
            t"Give only one of {Option('trait')}, {Option('covariance')} and {Option('correlation')}.",
        )
    has_records = len(data.environments()) > 1 and not set(map(str.casefold, data.environments())).isdisjoint(
        map(str.casefold, names)
    )
    if covariance is not None:
        G, source = _select_covariance(covariance, names), "the given genetic covariance"
    elif correlation is None and (trait is not None or has_records):
        trait = data.find_trait(trait)
        fit = fit_environments(data, trait, features)
        names = [resolve_name(name, fit.covariance.index, "recorded environment") for name in names]
        G, source = fit.covariance.loc[names, names].to_numpy(), f"the genetic covariance estimated for {trait}"
        if h2 is None:
            errors = (fit.environments["error_variance"] + np.diag(fit.nonmarker_covariance))[names].to_numpy()
            return TrialVariances(G, np.maximum(errors, _MIN_ERROR_FRACTION * G.diagonal()), source)
    else:
        correlation = _DEFAULT_CORRELATION if correlation is None else correlation
        if not (isinstance(correlation, Real) and 0 <= correlation <= 1):
            raise InputError(
                "invalid_correlation", t"{Option('correlation')} must be from 0 to 1, got {correlation!r}."
            )
        G = correlation + (1 - correlation) * np.eye(len(names))
        source = f"a genetic correlation of {correlation:g} between environments"
    h2 = h2 or _DEFAULT_HERITABILITY
    variances = np.where(G.diagonal() > 0, G.diagonal(), 1)
    return TrialVariances(G, variances * (1 - h2) / h2, f"{source} and a plot heritability of {h2:g}")


def _select_covariance(covariance: pd.DataFrame, names: Sequence[str]) -> FloatArray:
    """Return the rows and columns `names` of `covariance`, which must be a valid covariance matrix up to rounding."""
    table = covariance.rename(index=str, columns=str).apply(pd.to_numeric, errors="coerce")
    if table.index.is_unique and table.columns.is_unique:
        names = [resolve_name(name, table.columns, "environment") for name in names]
        G = table.reindex(index=names, columns=names).to_numpy(dtype=float)
        if np.isfinite(G).all() and (G.diagonal() > 0).all():
            scales = np.sqrt(np.outer(G.diagonal(), G.diagonal()))
            eigenvalues, eigenvectors = np.linalg.eigh(G / scales)
            if np.allclose(G / scales, G.T / scales, atol=0.01) and eigenvalues[0] > -0.01 * len(G) ** 0.5:
                return eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T * scales
    raise InputError(
        "invalid_covariance",
        t"{Option('covariance')} must be a symmetric, positive semi-definite table of numbers, with a positive "
        t"diagonal and with each environment's name on one row and one column.",
    )
