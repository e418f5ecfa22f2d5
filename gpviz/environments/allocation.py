"""`gpviz.allocate_lines`: which lines to grow in which environments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.result import Result
from gpviz.environments.allocation_inputs import TrialVariances, build_limits, resolve_budgets, resolve_variances
from gpviz.environments.allocation_search import PlotLimits, optimize_design
from gpviz.environments.trial_posterior import TrialModel
from gpviz.errors import Unavailable, resolve_name, validate_integer
from gpviz.messages import Option, format_count
from gpviz.models.coverage import get_feature_coverage
from gpviz.runtime.cache import cached
from gpviz.transforms.features import Features, build_features

OBJECTIVES = {"environments": "Each environment", "mean": "Mean over environments"}
_MIN_COVERAGE = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Allocation(Result):
    """The plots of a sparse trial, and the reliability that they are expected to give.

    Attributes
    ----------
    table : DataFrame
        One row for each plot: its `line`, its `environment`, and whether the line is a `check`.
    reliabilities : DataFrame
        One row for each `target`, which is an environment or the mean over all: the number of `plots`, and the mean
        expected reliability over all lines for this design (`optimized`) and for a balanced `random` one.
    lines : DataFrame
        One row for each `line`, with its number of `plots` and its mean expected `reliability`.
    covariance : DataFrame
        The genetic covariance between environments that was used.
    assumptions : str
        Where the covariance and the heritability came from.

    Examples
    --------
    >>> result = gpviz.allocate_lines(gpviz.simulate(n_lines=40, n_markers=200), n_plots={"North": 15, "South": 10})
    >>> result.reliabilities["plots"].tolist()
    [15, 10]
    """

    reliabilities: pd.DataFrame
    lines: pd.DataFrame
    covariance: pd.DataFrame
    assumptions: str

    def describe_design(self) -> str:
        """Return a sentence with the numbers of plots, environments and lines."""
        return (
            f"{len(self.table):,} plots in {format_count(len(self.covariance), 'environment')} test "
            f"{self.table['line'].nunique():,} of the {len(self.lines):,} lines."
        )

    def describe_reliability(self) -> str:
        """Return a sentence that compares the expected reliability with that of a balanced random design."""
        optimized, random = self.reliabilities[["optimized", "random"]].mean()
        return (
            f"The mean expected reliability is {optimized:.3f}, against {random:.3f} for a balanced random allocation, "
            f"with {self.assumptions}."
        )

    def summary(self) -> str:
        """Return the size of the design and its expected reliability."""
        return f"{self.describe_design()} {self.describe_reliability()}"


@record_provenance
def allocate_lines(
    data: Dataset,
    n_plots: int | Mapping[str, int] | None = None,
    *,
    environments: int | Sequence[str] | None = None,
    check_lines: str | Sequence[str] | None = None,
    max_plots: int | None = None,
    seed_limits: Mapping[str, int] | None = None,
    objective: str = "environments",
    trait: str | None = None,
    covariance: pd.DataFrame | Mapping[str, Mapping[str, float]] | None = None,
    correlation: float | None = None,
    h2: float | None = None,
    kinship: str = "vanraden",
    seed: int = 0,
) -> Allocation:
    """Allocate lines to the environments of a new trial, so as to maximize the expected reliability of all lines.

    A line has at most one plot in an environment. If neither `covariance` nor `correlation` is given, the genetic
    covariance is estimated from the records of `data` in the same environments. Without such records, the correlation
    is 0.5. The records serve only for this estimate.

    Parameters
    ----------
    data : Dataset
        The genotypes, and optionally the records of an earlier trial.
    n_plots : int or mapping of str to int, optional
        The number of plots in every environment, or in each by name, checks included. By default, the total is one
        plot for each line.
    environments : int or sequence of str, optional
        The number of new environments, or their names. By default those of `covariance`, or of `data`, or 4 new ones.
    check_lines : str or sequence of str, optional
        The genotyped lines that have a plot in every environment.
    max_plots : int, optional
        The maximum number of plots of any line that is not a check.
    seed_limits : mapping of str to int, optional
        The maximum number of plots of individual lines. A line with 0 is predicted but not grown.
    objective : str, default "environments"
        What is to be predicted: each line's value in each of the "environments", or its "mean" over them.
    trait : str, optional
        The trait whose covariance is estimated. By default the first.
    covariance : DataFrame or nested mapping, optional
        The genetic covariance or correlation matrix, with the environments' names on both axes.
    correlation : float, optional
        One genetic correlation, from 0 to 1, for all pairs of environments.
    h2 : float, optional
        The heritability of one plot. By default that of the records if the covariance is estimated, and otherwise 0.5.
    kinship : str, default "vanraden"
        The marker scaling: "vanraden" or "astle-balding".
    seed : int, default 0
        The seed of the order of exchanges, and of the random allocation that the result is compared with.

    Returns
    -------
    Allocation

    Raises
    ------
    InputError
        `too_many_plots`, `too_many_checks` or `check_without_seed` if no design meets the limits; `invalid_integer`,
        `invalid_covariance`, `invalid_correlation`, `invalid_heritability`, `unknown_name` or `unknown_line_ids` for a
        value; `conflicting_environments` or `conflicting_covariances`; `insufficient_memory`.
    Unavailable
        `too_few_environments` or `no_genetic_variance` if the covariance cannot be estimated for `trait`.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=40, n_markers=200)
    >>> result = gpviz.allocate_lines(data, n_plots=12, environments=3, check_lines=data.line_ids[:2], max_plots=1)
    >>> result.describe_design()
    '36 plots in 3 environments test 32 of the 40 lines.'
    """
    objective, seed = resolve_name(objective, OBJECTIVES, "objective"), validate_integer("seed", seed, 0)
    table = None if covariance is None else pd.DataFrame(covariance)
    budgets = resolve_budgets(data, n_plots, environments, table)
    limits = build_limits(data, budgets, check_lines, max_plots, seed_limits)
    features, names = build_features(data.genotypes, kinship=kinship), list(budgets.index)
    variances = resolve_variances(data, names, features, trait=trait, covariance=table, correlation=correlation, h2=h2)
    if not variances.covariance.any():
        raise Unavailable(
            "no_genetic_variance", t"The records show no genetic variance. Set {Option('correlation')} instead."
        )
    return _allocate_lines(features, names, limits, variances, objective, seed)


def build_trial_model(features: Features, variances: TrialVariances, objective: str) -> TrialModel:
    """Build the model whose kernel has an independent part, for the genetic variance that the markers miss."""
    coverage, count = max(get_feature_coverage(features), _MIN_COVERAGE), len(variances.covariance)
    kernel = coverage * features.kernel() + (1 - coverage) * np.eye(features.genotypes.n_lines)
    targets = np.full((count, 1), 1 / count) if objective == "mean" else np.eye(count)
    return TrialModel(kernel, variances.covariance, variances.error_variances, targets)


@cached
def _allocate_lines(
    features: Features, names: list[str], limits: PlotLimits, variances: TrialVariances, objective: str, seed: int
) -> Allocation:
    model, rng = build_trial_model(features, variances, objective), np.random.default_rng(seed)
    random_design, design = limits.sample_balanced_design(rng), optimize_design(model, limits, rng)
    reliabilities, line_ids = model.compute_reliabilities(design), features.genotypes.line_ids
    environment_indices, line_indices = design.T.nonzero()
    plots = {
        "line": line_ids[line_indices],
        "environment": np.array(names, dtype=object)[environment_indices],
        "check": limits.is_check[line_indices],
    }
    comparison = {
        "target": [OBJECTIVES["mean"]] if objective == "mean" else names,
        "plots": [design.sum()] if objective == "mean" else design.sum(axis=0),
        "optimized": reliabilities.mean(axis=0),
        "random": model.compute_reliabilities(random_design).mean(axis=0),
    }
    return Allocation(
        table=pd.DataFrame(plots),
        reliabilities=pd.DataFrame(comparison),
        lines=pd.DataFrame({"line": line_ids, "plots": design.sum(axis=1), "reliability": reliabilities.mean(axis=1)}),
        covariance=pd.DataFrame(variances.covariance, names, names),
        assumptions=variances.source,
    )
