"""Genome-wide association scans."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri

from gpviz.association.forward_selection import MAX_SELECTED_MARKERS, compute_cumulative_r2, select_markers_forward
from gpviz.association.inputs import build_trait_records, decompose_kinship
from gpviz.association.loco import (
    GENOME_WIDE_LEVEL,
    clump_markers,
    compute_li_ji_threshold,
    run_loco_scan,
    sort_by_significance,
    validate_level,
)
from gpviz.association.qvalue import compute_q_values
from gpviz.association.scan_design import ScanDesign
from gpviz.association.single_marker import MIN_MAF, MarkerTests, find_testable_markers, run_marker_tests
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.core.records import Records
from gpviz.core.registry import Registry, RegistryEntry
from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.kernels.additive import KINSHIPS, compute_compact_kinship
from gpviz.kernels.storage import Kernel, subset_kernel
from gpviz.mixed.spectrum import Spectrum
from gpviz.runtime.cache import cached
from gpviz.structure.groups import select_population

SCANS = Registry(
    "scan",
    RegistryEntry("emmax", "EMMAX", 0.05, "Uses one kinship matrix, and controls the false discovery rate."),
    RegistryEntry(
        "loco",
        "Leave one chromosome out",
        GENOME_WIDE_LEVEL,
        "Has more power, and controls the genome-wide error rate.",
    ),
)
"""The scan methods. Each entry's target is its default significance level."""

_MAX_FORWARD_CANDIDATES = 5000
_TOP_MARKER_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scan(Result):
    """The result of `gwas`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each tested marker.

        - `marker`: the marker name
        - `chromosome`: its chromosome, missing if the marker is unplaced
        - `position`: its position, in `map_unit`
        - `maf`: its minor allele frequency among the phenotyped lines
        - `allele`: the counted allele
        - `effect`: the effect of one more copy of `allele`, in the trait's units
        - `se`: the standard error of `effect`
        - `p`: the p-value
        - `q`: Storey's q-value
        - `significant`: whether `p` is at most `threshold`
    loci : pandas.DataFrame
        The significant markers that represent separate signals, in the order of their selection. It has the columns
        of `table` but `significant`, and `r2`: the variance explained by this locus and those above it (for the
        first 50 loci).
    top_markers : pandas.DataFrame
        The ten rows of `table` with the smallest p-values, significant or not.
    environment : str or None
        The scanned environment; None means all.
    trait : str
        The scanned trait.
    method : str
        "emmax" or "loco".
    level : float
        The false discovery rate for "emmax", or the genome-wide significance level for "loco".
    threshold : float
        The largest p-value that is significant; NaN if no p-value meets the false discovery rate.
    n_lines : int
        The number of phenotyped lines.
    map_unit : str
        The unit of `position`, "bp" or "cM".
    inflation : float
        The genomic inflation factor. It is near 1 if the model accounts for population structure.

    Examples
    --------
    >>> scan = gpviz.gwas(gpviz.example("wheat"))
    >>> list(scan.loci.columns)
    ['marker', 'chromosome', 'position', 'maf', 'allele', 'effect', 'se', 'p', 'q', 'r2']
    """

    loci: pd.DataFrame
    trait: str
    environment: str | None
    method: str
    level: float
    threshold: float
    n_lines: int
    map_unit: str

    @property
    def inflation(self) -> float:
        """The median chi-squared statistic divided by its expectation under the null hypothesis."""
        return float(chdtri(1, self.table["p"].median()) / chdtri(1, 0.5))

    @property
    def top_markers(self) -> pd.DataFrame:
        """The rows of `table` with the smallest p-values, significant or not."""
        return self.table.nsmallest(_TOP_MARKER_COUNT, "p").reset_index(drop=True)

    def compute_quantiles(self) -> pd.DataFrame:
        """Compute the QQ plot's points: `marker`, `p`, and the `expected` and `observed` -log10 p, largest first."""
        ranked = self.table[["marker", "p"]].sort_values("p", kind="stable", ignore_index=True)
        return ranked.assign(expected=-np.log10((ranked.index + 0.5) / len(ranked)), observed=-np.log10(ranked["p"]))

    def compute_null_band(self) -> pd.DataFrame:
        """Compute the 95% interval, `low` to `high`, of -log10 p at each `expected` value under the null."""
        test_count = len(self.table)
        ranks = np.unique(np.geomspace(1, test_count, 80).round())
        lower, upper = -np.log10(betaincinv(ranks, test_count + 1 - ranks, [[0.975], [0.025]]))
        return pd.DataFrame({"expected": -np.log10((ranks - 0.5) / test_count), "low": lower, "high": upper})

    def summary(self) -> str:
        """Return the number of significant markers, and the strongest association."""
        criterion = "a false discovery rate" if self.method == "emmax" else "a genome-wide level"
        significant_count, strongest = int(self.table["significant"].sum()), self.table.loc[self.table["p"].idxmin()]
        location = "" if pd.isna(strongest["chromosome"]) else f" on chromosome {strongest['chromosome']}"
        subject = self.trait if self.environment is None else f"{self.trait} in {self.environment}"
        count_text = f"{significant_count:,}" if significant_count else "None"
        return (
            f"{count_text} of {len(self.table):,} markers {'is' if significant_count < 2 else 'are'} "
            f"associated with {subject} at {criterion} of {100 * self.level:g}%; the strongest is "
            f"{strongest['marker']}{location} (p = {strongest['p']:.1e})."
        )


@record_provenance
def gwas(
    data: Dataset,
    trait: str | None = None,
    *,
    method: str = "emmax",
    level: float | None = None,
    environment: str | None = None,
    population: str | None = None,
    n_groups: int | None = None,
    kinship: str = "vanraden",
    response: str | None = None,
    group_effect: str | None = None,
) -> Scan:
    """Test each marker with a MAF above 0.05 for association, in a mixed model that accounts for relatedness.

    Parameters
    ----------
    data : Dataset
        Genotypes and phenotypes.
    trait : str, default None
        The trait to scan. None means the first.
    method : str, default "emmax"
        "emmax" uses one kinship matrix, controls the false discovery rate, and chooses `loci` by forward selection.
        "loco" leaves the tested chromosome out of the kinship, uses Li and Ji's genome-wide threshold, and keeps
        one locus for each peak.
    level : float, default None
        The significance level. None means 0.05 for "emmax" and 0.01 for "loco".
    environment : str, default None
        The environment whose records are used. None means all.
    population : str, default None
        The group of lines to scan, one of your own or an inferred one. None means all lines.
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
    Scan
        The test of each marker, and the separate loci.

    Raises
    ------
    InputError
        `invalid_significance_level` unless `level` is between 0 and 1; `unknown_name` for an unknown trait, method,
        environment, population or kinship.
    Unavailable
        `too_few_phenotyped_lines` if fewer than 10 lines have a value; `no_testable_markers` if no marker has a MAF
        above 0.05 among them; and the errors of `line_values`.

    Examples
    --------
    >>> scan = gpviz.gwas(gpviz.example("wheat"), method="loco")
    >>> scan.level
    0.01
    """
    entry, kinship = SCANS[method], KINSHIPS[kinship].name
    level = validate_level(entry.target if level is None else level)
    data = select_population(data.override_settings(response, group_effect), population, n_groups=n_groups)
    trait = data.find_trait(trait)
    records = build_trait_records(data, trait, environment, trait)
    design = _build_design(data.genotypes, records, kinship)
    table, loci, threshold = _compute_scan(data.genotypes, design, entry.name, level, kinship)
    return Scan(
        table=table,
        loci=loci,
        trait=trait,
        environment=None if environment is None else resolve_name(environment, data.environments(), "environment"),
        method=entry.name,
        level=level,
        threshold=threshold,
        n_lines=len(design.line_indices),
        map_unit=data.genotypes.map_unit,
    )


@cached
def _build_design(genotypes: Genotypes, records: Records, kinship: str) -> ScanDesign:
    return ScanDesign.from_records(records, compute_compact_kinship(genotypes, kinship))


def _build_null_kernel(genotypes: Genotypes, design: ScanDesign, kinship: str) -> Kernel:
    return design.add_group_covariance(subset_kernel(compute_compact_kinship(genotypes, kinship), design.line_indices))


@cached
def _decompose_weighted_kernel(genotypes: Genotypes, design: ScanDesign, kinship: str) -> Spectrum:
    return design.decompose_kernel(_build_null_kernel(genotypes, design, kinship))


def _decompose_null_kernel(genotypes: Genotypes, design: ScanDesign, kinship: str) -> Spectrum:
    """Decompose the kernel of the null model. All traits with a plain design on the same lines share the result."""
    if design.is_plain:
        return decompose_kinship(genotypes, design.line_indices, kinship)
    return _decompose_weighted_kernel(genotypes, design, kinship)


@cached
def _compute_test_table(
    genotypes: Genotypes, design: ScanDesign, method: str, kinship: str
) -> tuple[pd.DataFrame, float]:
    """Return the tests by marker index, and their effective number, which is NaN unless `method` is "loco"."""
    scanned_genotypes = genotypes.take_subset(lines=design.line_indices)
    marker_indices = np.flatnonzero(find_testable_markers(scanned_genotypes))
    if not len(marker_indices):
        raise Unavailable(
            "no_testable_markers",
            t"No marker has a MAF above {MIN_MAF} among the phenotyped lines. Add lines or markers.",
        )
    if method == "loco":
        tests, effective_count = run_loco_scan(genotypes, design, [design.records.y], kinship)
    else:
        tests, effective_count = MarkerTests.create_empty(1, genotypes.n_markers, design.df), np.nan
        spectrum = _decompose_null_kernel(genotypes, design, kinship)
        kernel = _build_null_kernel(genotypes, design, kinship)
        run_marker_tests(tests, genotypes, design, marker_indices, [design.records.y], kernel, spectrum)
    marker_indices = marker_indices[np.isfinite(tests.effects[0, marker_indices])]
    if not len(marker_indices):
        raise Unavailable("no_testable_markers", t"Every marker is aliased with the covariates. Remove a covariate.")
    markers, p_values = genotypes.markers.iloc[marker_indices], tests.compute_p_values(marker_indices)[0]
    columns = {
        "marker": markers.index.array,
        "chromosome": markers["chromosome"].array,
        "position": markers["position"].array,
        "maf": scanned_genotypes.maf[marker_indices],
        "allele": markers["counted_allele"].array,
        "effect": tests.effects[0, marker_indices],
        "se": tests.standard_errors[0, marker_indices],
        "p": p_values,
        "q": compute_q_values(p_values),
    }
    return pd.DataFrame(columns, index=marker_indices), effective_count


@cached
def _compute_scan(
    genotypes: Genotypes, design: ScanDesign, method: str, level: float, kinship: str
) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Return the `table`, `loci` and `threshold` of a `Scan`."""
    table, effective_count = _compute_test_table(genotypes, design, method, kinship)
    is_loco = method == "loco"
    threshold = compute_li_ji_threshold(effective_count, level) if is_loco else table["p"][table["q"] < level].max()
    table["significant"] = table["p"] <= threshold
    significant = table[table["significant"]]
    locus_indices = sort_by_significance(
        significant.index.to_numpy(), (significant["effect"] / significant["se"]).to_numpy()
    )
    r2 = np.empty(0)
    if len(locus_indices):
        spectrum = _decompose_null_kernel(genotypes, design, kinship)
        if is_loco:
            locus_indices = clump_markers(genotypes, design.line_indices, locus_indices)
        else:
            locus_indices = locus_indices[:_MAX_FORWARD_CANDIDATES]
        rotated_y = spectrum.rotate_columns(design.records.y)
        rotated_markers = spectrum.rotate_columns(design.take_record_rows(genotypes.block(locus_indices)))
        if not is_loco:
            selected = select_markers_forward(spectrum, rotated_y, rotated_markers)
            locus_indices, rotated_markers = locus_indices[selected], rotated_markers[:, selected]
        r2 = compute_cumulative_r2(spectrum, rotated_y, rotated_markers[:, :MAX_SELECTED_MARKERS])
    loci = table.loc[locus_indices].drop(columns="significant").reset_index(drop=True).assign(r2=pd.Series(r2))
    return table.reset_index(drop=True), loci, float(threshold)
