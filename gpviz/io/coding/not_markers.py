"""Checks for traits among the markers of a numeric table, from their values. A score from 0 to 2 resembles a dosage."""

from collections.abc import Collection, Sequence
from itertools import takewhile
from string.templatelib import Template

import numpy as np

from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.errors import InputError
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import NO_COLUMN, ReadOptions, is_no_column
from gpviz.io.tables.headings import normalize_heading
from gpviz.messages import Option

_MIN_COUNT = 20  # Of markers for one to stand out, and of lines for a match with a trait not to be chance.
_MAX_OUTLIER_FRACTION = 0.02
_SAMPLE_LINES = 100
_MIN_CORRELATION = 0.999


def ask_about_markers(names: Sequence[str], evidence: Template, code: str, *, can_be_markers: bool = True) -> None:
    """Ask, for each of `names`, whether it is a marker. `evidence` completes a sentence that starts with the name."""
    for name in names:
        choices = [Choice(name, "it is not a marker"), *[Choice(NO_COLUMN, "all are markers")] * can_be_markers]
        ask_question(Question("not_markers", choices, t"In the genotypes, '{name}' {evidence}.", code=code))


def check_marker_scales(dosages: np.ndarray, names: Sequence[str], ploidy: int, options: ReadOptions) -> bool:
    """Ask about the few markers, if any, whose values are on another scale than all others. Return True if it asked.

    `dosages` is markers x lines.
    """
    if any(map(is_no_column, options.not_markers)) or len(dosages) < _MIN_COUNT:
        return False
    sample = dosages[:, :: dosages.shape[1] // _SAMPLE_LINES + 1]
    # A marker that uses the upper half of the range determined the coding of all markers.
    is_outlier = (sample > ploidy / 2).any(axis=1) & (not options.coding and not options.ploidy)
    if is_outlier.sum() > (max_count := max(_MAX_OUTLIER_FRACTION * len(dosages), 1)):
        is_outlier[:] = False
    if sample.dtype.kind == "f" and (is_fraction := sample % 1 > 0).any(axis=1).sum() <= max_count:
        for row in np.flatnonzero(is_fraction.any(axis=1)):  # Mean imputation produces only one fraction.
            is_outlier[row] |= len(np.unique(sample[row, is_fraction[row]])) > 1
    outliers = [names[row] for row in np.flatnonzero(is_outlier).tolist()]
    ask_about_markers(outliers, t"has values that no other marker has, as a trait would", "marker_on_another_scale")
    return bool(outliers)


def check_traits_among_markers(data: Dataset, file_order: Sequence[str], options: ReadOptions) -> None:
    """Ask about each unplaced marker that has the name or values of a trait, or that is named unlike all others.

    `file_order` holds the marker names in the order of the file.
    """
    if any(map(is_no_column, options.not_markers)):
        return
    genotypes = data.genotypes.take_subset(markers=data.genotypes.unplaced_indices)
    names = genotypes.markers.index
    matched_names = [] if data.phenotypes is None else _match_traits(genotypes, data.phenotypes)
    # Markers are numbered, and a trait is added before or after them.
    edge_names = [name for order in (file_order, file_order[::-1]) for name in takewhile(_lacks_digits, order)]
    is_conventional = len(file_order) >= max(_MIN_COUNT, 2 * len(edge_names))
    if edge_names and is_conventional and sum(map(_lacks_digits, file_order)) == len(edge_names):
        suspects = [name for name in edge_names if name in names and name not in matched_names]
        ask_about_markers(suspects, t"is named unlike the markers, and could be a trait", "ambiguous_trait_or_marker")


def _lacks_digits(name: str) -> bool:
    return not any(map(str.isdigit, name))


def _match_traits(genotypes: Genotypes, phenotypes: Phenotypes) -> list[str]:
    """Ask about the markers that have the name of a trait, or its values on any linear scale, and return them."""
    names, matched_names = genotypes.markers.index, []
    line_means = phenotypes.values.groupby(phenotypes.layout["line"]).mean()
    for trait, values in line_means.reindex(genotypes.line_ids).items():
        keys = {str(trait), str(trait).lower(), str(trait).replace(" ", "_"), normalize_heading(str(trait))}
        is_match, counts = names.isin(keys), values.value_counts()
        is_comparable = not genotypes.has_hard_calls or len(counts) <= genotypes.ploidy + 1
        if is_comparable and counts.sum() >= _MIN_COUNT and counts.iloc[1:].sum() >= _MIN_COUNT / 4:
            # Lines are taken in order of value, so that the sample spans the range of the trait.
            line_indices = np.argsort(values.to_numpy())[: counts.sum() : counts.sum() // _SAMPLE_LINES + 1]
            sample = genotypes.take_subset(lines=line_indices)
            y = values[sample.line_ids].to_numpy() - values[sample.line_ids].mean()
            for indices, block in sample.iter_blocks(scale="unit"):
                is_called = ~sample.is_missing(
                    sample.read_calls(indices)
                )  # Each marker is compared where it has calls.
                call_counts = is_called.sum(axis=1)
                sum_squares = is_called @ y**2 - (is_called @ y) ** 2 / call_counts.clip(1)
                is_equal = (y @ block) ** 2 > _MIN_CORRELATION**2 * sum_squares + 1e-9
                is_match[indices] |= is_equal & (call_counts >= max(_MIN_COUNT, 0.8 * len(y)))
        evidence = t"has the name or the values of the trait '{trait}', which would then be predicted from itself"
        ask_about_markers(names[is_match], evidence, "marker_equals_trait")
        matched_names += list(names[is_match])
    return matched_names


def validate_not_markers(not_markers: Collection[str], labels: Collection[str], file_name: str) -> None:
    """Raise `unknown_not_markers` if a name in `not_markers` is not among the row and column `labels`."""
    if unknown_names := [name for name in not_markers if name not in labels and not is_no_column(name)]:
        raise InputError(
            "unknown_not_markers",
            t"'{file_name}' has no row or column named {unknown_names:items}. Check {Option('not_markers')}.",
        )
