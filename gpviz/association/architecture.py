"""Trait architecture: heritability by tagging class, and genomic correlations."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
lazy from scipy.linalg import block_diag

from gpviz.association.inputs import collect_outcomes, decompose_kinship, describe_skipped
from gpviz.association.variances import MIN_HERITABILITY, estimate_genetic_correlation, estimate_variance_proportions
from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.names import NameSelection, to_name_list
from gpviz.core.provenance import record_provenance
from gpviz.core.records import Records
from gpviz.core.result import Result
from gpviz.errors import Unavailable
from gpviz.kernels.additive import KINSHIPS, compute_compact_kinship, compute_cross_product, compute_marker_weights
from gpviz.linkage.tagging import compute_tagging_degree
from gpviz.mixed.errors import ConvergenceError
from gpviz.runtime.cache import cached
from gpviz.runtime.executors import run_tasks
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import publish_partial_result, track_progress
from gpviz.structure.groups import get_group_labels, select_population

TAGGING_CLASSES = ("weak", "medium", "strong")
_RELATIVE_ERROR_THRESHOLD = 0.1  # the summary reports a class's standard error above this fraction of the total


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaggingHeritability(Result):
    """The result of `heritability_by_tagging`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each outcome and tagging class.

        - `outcome`: the trait, its environment, or both
        - `tagging`: the class, "weak", "medium" or "strong"
        - `markers`: the number of markers in the class
        - `h2`: the proportion of the variance that the class explains
        - `se`: the standard error of `h2`; NaN if `h2` is 0
        - `total`: the sum of `h2` over the three classes
        - `total_se`: the standard error of `total`
    class_limits : tuple of float
        The two degrees of tagging that separate the classes.
    skipped : tuple of str
        The outcomes that were left out because too few lines have differing values.
    unconverged : tuple of str
        The outcomes that were left out because REML did not converge.
    n_pooled : int
        The number of groups that the lines come from.

    Examples
    --------
    >>> result = gpviz.heritability_by_tagging(gpviz.simulate(n_lines=100, n_markers=300, n_traits=1))
    >>> result.table["tagging"].tolist()
    ['weak', 'medium', 'strong']
    """

    class_limits: tuple[float, float]
    skipped: tuple[str, ...]
    unconverged: tuple[str, ...]
    n_pooled: int

    def summary(self) -> str:
        """Return the mean heritability, and the proportions of it in the weak and strong classes."""
        caveats = describe_skipped(self.skipped) + describe_skipped(self.unconverged, "because REML did not converge")
        class_h2 = self.table.groupby("tagging", observed=True)["h2"].mean()
        total_h2, outcome_count = class_h2.sum(), self.table["outcome"].nunique()
        subject = self.table["outcome"].iloc[0] if outcome_count == 1 else f"the {outcome_count} outcomes, on average"
        if total_h2 < MIN_HERITABILITY:
            return f"The markers explain none of the variance of {subject}.{caveats}"
        weak_proportion, strong_proportion = (class_h2.get(name, 0) / total_h2 for name in ("weak", "strong"))
        if self.n_pooled > 1:
            caveats = (
                f" With {self.n_pooled} groups pooled, tagging also reflects the differences between them, "
                f"so choose one population.{caveats}"
            )
        if (relative_error := self.table["se"].mean() / total_h2) > _RELATIVE_ERROR_THRESHOLD:
            points = min(100 * relative_error, 100)
            caveats = f" For one outcome, each share is uncertain by about {points:.0f} percentage points.{caveats}"
        return (
            f"The markers explain {total_h2:.0%} of the variance of {subject}; the weakly tagged third carries "
            f"{weak_proportion:.0%} of that, and the strongly tagged third {strong_proportion:.0%}.{caveats}"
        )


@record_provenance
def heritability_by_tagging(
    data: Dataset,
    traits: NameSelection = None,
    *,
    environments: NameSelection = None,
    population: str | None = None,
    n_groups: int | None = None,
    kinship: str = "vanraden",
    response: str | None = None,
    group_effect: str | None = None,
) -> TaggingHeritability:
    """Partition genomic heritability among the weakly, moderately and strongly tagged thirds of the markers.

    The LD and Cor transforms are most likely to help a trait whose strongly tagged markers explain little.

    Parameters
    ----------
    data : Dataset
        Genotypes with a marker map, and phenotypes.
    traits : str or sequence of str, default None
        The traits to analyze. None means all.
    environments : str or sequence of str, default None
        The environments in which each trait is analyzed separately. None means one analysis over all environments.
    population : str, default None
        The group of lines to analyze, one of your own or an inferred one. None means all lines.
    n_groups : int, default None
        The number of groups to infer, from which `population` is chosen. None means your own groups, if there are
        any, or else an automatic number.
    kinship : str, default "vanraden"
        The kinship estimator, "vanraden" or "astle-balding".
    response : str, default None
        The line values: "blue" for weighted BLUEs, or "blup". None means that of `data`.
    group_effect : str, default None
        "genetic" or "environment" fits a random effect of your groups, and "none" does not. None means that of `data`
        or, if that is unset, a random effect for groups that the markers do not distinguish.

    Returns
    -------
    TaggingHeritability
        The heritability of each class, for each outcome.

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, environment, population or kinship; `insufficient_memory`.
    Unavailable
        `no_marker_map`; `uniform_tagging` if the markers do not form three classes; `too_few_phenotyped_lines` or
        `reml_not_converged` if that applies to every outcome.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=300)
    >>> list(gpviz.heritability_by_tagging(data, "trait1").table.columns)
    ['outcome', 'tagging', 'markers', 'h2', 'se', 'total', 'total_se']
    """
    data.genotypes.require_map("Heritability by tagging")
    data, kinship = data.override_settings(response, group_effect), KINSHIPS[kinship].name
    data = select_population(data, population, n_groups=n_groups)
    outcomes, skipped = collect_outcomes(data, traits, environments, kinship)
    classes, class_limits = _classify_markers(data.genotypes)
    class_columns = {
        "tagging": pd.Categorical(TAGGING_CLASSES, categories=TAGGING_CLASSES),
        "markers": [len(marker_indices) for marker_indices in classes],
    }
    n_pooled = 1 if population else get_group_labels(data, n_groups=n_groups).nunique()
    tables: list[pd.DataFrame] = []
    unconverged: list[str] = []

    def build_result() -> TaggingHeritability:
        table = pd.concat(tables, ignore_index=True)
        return TaggingHeritability(
            table=table, class_limits=class_limits, skipped=skipped, unconverged=tuple(unconverged), n_pooled=n_pooled
        )

    for outcome, records in track_progress(outcomes.items(), "Heritability by tagging"):
        try:
            h2, covariance = _estimate_class_heritabilities(data.genotypes, classes, kinship, records)
        except ConvergenceError:
            unconverged.append(outcome)
            if len(unconverged) == len(outcomes):
                raise
            continue
        estimates = {
            "h2": h2,
            "se": np.where(h2 > 0, np.sqrt(covariance.diagonal().clip(0)), np.nan),
            "total": h2.sum(),
            "total_se": np.sqrt(max(covariance.sum(), 0)) if h2.any() else np.nan,
        }
        tables.append(pd.DataFrame({"outcome": outcome, **class_columns, **estimates}))
        publish_partial_result(build_result)
    return build_result()


def _classify_markers(genotypes: Genotypes) -> tuple[list[IntArray], tuple[float, float]]:
    """Return the marker indices in each of `TAGGING_CLASSES`, and the two tertiles that separate them."""
    tagging = compute_tagging_degree(genotypes).round(6)  # duplicate markers must fall in the same class
    lower, upper = np.nanquantile(tagging, [1 / 3, 2 / 3]) if np.isfinite(tagging).any() else (0, 0)
    masks = tagging <= lower, (tagging > lower) & (tagging <= upper), tagging > upper
    if not all(mask.any() for mask in masks):
        raise Unavailable(
            "uniform_tagging", t"The placed markers do not differ enough in tagging to form three classes. Add markers."
        )
    return [np.flatnonzero(mask) for mask in masks], (float(lower), float(upper))


@cached
def _compute_class_kernel(genotypes: Genotypes, marker_indices: IntArray, kinship: str) -> FloatArray:
    return compute_cross_product(genotypes, compute_marker_weights(genotypes, kinship), marker_indices)


@cached
def _estimate_class_heritabilities(
    genotypes: Genotypes, classes: list[IntArray], kinship: str, records: Records
) -> tuple[FloatArray, FloatArray]:
    require_memory(
        80 * len(records) ** 2, f"A model with three kinships of {len(records):,} lines", "Choose one population."
    )
    kernels = [_compute_class_kernel(genotypes, marker_indices, kinship) for marker_indices in classes]
    return estimate_variance_proportions(kernels, records)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GenomicCorrelations(Result):
    """The result of `genomic_correlations`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each pair of outcomes. If REML did not converge for a pair, all its estimates are NaN.

        - `first`, `second`: the two outcomes
        - `lines`: the number of lines with a value for both
        - `correlation`: the genomic correlation; NaN if either heritability is below 0.01
        - `se`: its standard error; also NaN if the correlation is -1 or 1
        - `p`: the p-value of the likelihood-ratio test that the correlation is 0
        - `residual_correlation`: the correlation of the errors; NaN if `lines` is below 3
        - `h2_first`, `h2_second`: the genomic heritabilities
    outcomes : tuple of str
        The analyzed outcomes: traits, environments, or traits in environments.
    skipped : tuple of str
        The outcomes that were left out because too few lines have differing values.

    Examples
    --------
    >>> gpviz.genomic_correlations(gpviz.simulate(n_lines=100, n_markers=300, n_traits=2)).outcomes
    ('trait1', 'trait2')
    """

    outcomes: tuple[str, ...]
    skipped: tuple[str, ...]

    def summary(self) -> str:
        """Return the number of significant correlations, and the most significant one."""
        defined, pair_count = self.table.dropna(subset="correlation"), len(self.table)
        caveats = describe_skipped(self.skipped)
        if unconverged_count := self.table["h2_first"].isna().sum():
            caveats = f" REML did not converge for {unconverged_count} of {pair_count} pairs.{caveats}"
        if defined.empty:
            reason = "" if unconverged_count else ": in each pair, the markers explain none of one outcome"
            return f"No correlation is defined{reason}.{caveats}"
        strongest = defined.loc[defined["p"].idxmin()]
        pair = f"{strongest['first']} and {strongest['second']}"
        standard_error = "" if np.isnan(strongest["se"]) else f"standard error {strongest['se']:.2f}, "
        estimate = f"{strongest['correlation']:.2f} ({standard_error}p = {strongest['p']:.2g})"
        if pair_count == 1:
            return f"The genomic correlation between {pair} is {estimate}.{caveats}"
        undefined = f", and {pair_count - len(defined)} are undefined" if len(defined) < pair_count else ""
        return (
            f"{(defined['p'] <= 0.05).sum()} of {pair_count} genomic correlations differ from zero at p ≤ 0.05"
            f"{undefined}; the most significant, between {pair}, is {estimate}.{caveats}"
        )


@record_provenance
def genomic_correlations(
    data: Dataset,
    traits: NameSelection = None,
    *,
    environments: NameSelection = None,
    population: str | None = None,
    n_groups: int | None = None,
    kinship: str = "vanraden",
    response: str | None = None,
    group_effect: str | None = None,
) -> GenomicCorrelations:
    """Estimate the correlation of breeding values for each pair of traits or environments, by bivariate GBLUP.

    A correlation near 1 between two environments means little GxE, so that their records can be pooled.

    Parameters
    ----------
    data : Dataset
        Genotypes and phenotypes.
    traits : str or sequence of str, default None
        The traits to correlate. None means all.
    environments : str or sequence of str, default None
        The environments in which each trait is a separate outcome. None means all environments of a single trait,
        and for several traits, their values over all environments.
    population : str, default None
        The group of lines to analyze, one of your own or an inferred one. None means all lines.
    n_groups : int, default None
        The number of groups to infer, from which `population` is chosen. None means your own groups, if there are
        any, or else an automatic number.
    kinship : str, default "vanraden"
        The kinship estimator, "vanraden" or "astle-balding".
    response : str, default None
        The line values: "blue" for weighted BLUEs, or "blup". None means that of `data`.
    group_effect : str, default None
        "genetic" or "environment" fits a random effect of your groups, and "none" does not. None means that of `data`
        or, if that is unset, a random effect for groups that the markers do not distinguish.

    Returns
    -------
    GenomicCorrelations
        The correlation and its test for each pair.

    Raises
    ------
    InputError
        `unknown_name` for an unknown trait, environment, population or kinship; `insufficient_memory`.
    Unavailable
        `too_few_outcomes` if fewer than two outcomes are usable; `too_few_phenotyped_lines` if none has 10 lines.

    Examples
    --------
    >>> data = gpviz.simulate(n_lines=100, n_markers=300, n_traits=1, environments=3)
    >>> len(gpviz.genomic_correlations(data).table)
    3
    """
    data, kinship = data.override_settings(response, group_effect), KINSHIPS[kinship].name
    data = select_population(data, population, n_groups=n_groups)
    trait_names = to_name_list(traits) or data.traits
    if environments is None and len(trait_names) == 1:
        environments = data.environments(trait_names[0])
    outcomes, skipped = collect_outcomes(data, trait_names, environments, kinship)
    if len(outcomes) < 2:
        raise Unavailable(
            "too_few_outcomes",
            t"A correlation needs two traits, or one trait in two environments.{describe_skipped(skipped)}",
            skipped=skipped,
        )
    pairs = list(combinations(outcomes, 2))
    pair_records = [(outcomes[first], outcomes[second]) for first, second in pairs]
    rows: dict[int, dict[str, object]] = {}

    def build_result() -> GenomicCorrelations:
        table = pd.DataFrame([row for _, row in sorted(rows.copy().items())])
        return GenomicCorrelations(table=table, outcomes=tuple(outcomes), skipped=skipped)

    completed = run_tasks(_estimate_pair_correlation, (data.genotypes, kinship), pair_records)
    for index, estimates in track_progress(completed, "Genomic correlations", len(pairs)):
        line_count = len(np.intersect1d(pair_records[index][0].line, pair_records[index][1].line))
        rows[index] = {"first": pairs[index][0], "second": pairs[index][1], "lines": line_count, **estimates}
        publish_partial_result(build_result)
    return build_result()


@cached
def _estimate_pair_correlation(context: tuple[Genotypes, str], pair: tuple[Records, Records]) -> dict[str, float]:
    genotypes, kinship = context
    line_indices = np.union1d(pair[0].line, pair[1].line)
    values, weights = np.full((2, len(line_indices), 2), np.nan)
    for column, records in enumerate(pair):
        rows = np.searchsorted(line_indices, records.line)
        values[rows, column], weights[rows, column] = records.y, records.get_weights()
    kernel = compute_compact_kinship(genotypes, kinship)
    design = block_diag(*(records.build_design_matrix()[:, 1:] for records in pair))
    if design.size or any(records.weights is not None for records in pair):
        return estimate_genetic_correlation(
            kernel, line_indices, values, None, weights, design if design.size else None
        )
    return estimate_genetic_correlation(
        kernel, line_indices, values, decompose_kinship(genotypes, line_indices, kinship)
    )
