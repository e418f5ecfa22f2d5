"""`impute_genotypes`: the choice of a method for each marker, its accuracy on masked calls, and the imputed dataset."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.provenance import record_provenance
from gpviz.errors import InputError, validate_integer
from gpviz.imputation.masking import compute_marker_means, find_dense_lines, sample_masked_calls, sample_masked_lines
from gpviz.imputation.regression import regress_on_relatives
from gpviz.messages import Note
from gpviz.runtime.cache import cached
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import track_progress
lazy from gpviz.imputation.copying import impute_chromosome

IMPUTATION_TOPIC = "Imputation"
_METHOD_LABELS = {
    "haplotypes": "haplotype copying",
    "relatives": "regression on relatives",
    "both": "the average of haplotype copying and regression on relatives",
    "mean": "the marker mean",
}
_MIN_CHROMOSOME_MARKERS = 5  # The markers of a shorter scaffold are treated as unplaced.
_MAX_INBRED_HETEROZYGOSITY = 0.15  # As a fraction of the Hardy-Weinberg expectation.
_MIN_UNCONTESTED_ACCURACY = 0.5  # If haplotype copying is less accurate, regression is tried as well.
_MIN_Z_SCORE = 2  # Of the reduction in squared error, for a method to replace the mean.


@dataclass(frozen=True)
class MethodReport:
    """The outcome for one class of lines at one class of markers."""

    method: str  # A key of `_METHOD_LABELS`.
    is_low_density: bool
    is_unplaced: bool
    imputed_count: int
    masked_count: int
    accuracy: float  # The fraction of the marker mean's squared error on the masked calls that `method` removes.


@dataclass(frozen=True, eq=False)
class Imputation:
    """Markers x lines dosages and phase, the reliability of each line's dosages, and the reports."""

    dosages: FloatArray
    phase: np.ndarray
    line_reliabilities: FloatArray
    reports: list[MethodReport]


def _read_float_calls(genotypes: Genotypes) -> FloatArray:
    calls = genotypes.read_calls()
    return np.where(genotypes.is_missing(calls), np.float32("nan"), calls)


def _find_outbred_lines(genotypes: Genotypes) -> BoolArray:
    """Return the mask of the diploid lines that are too heterozygous to be treated as one haplotype."""
    observed, expected = np.zeros((2, genotypes.n_lines))
    frequencies = genotypes.allele_frequency
    for indices in genotypes.iter_index_chunks():
        calls = genotypes.read_calls(indices)
        observed += ((calls > 0.75) & (calls < 1.25)).sum(axis=0)
        expected += (2 * frequencies[indices] * (1 - frequencies[indices])) @ ~genotypes.is_missing(calls)
    is_outbred = observed > _MAX_INBRED_HETEROZYGOSITY * expected
    return observed > 0 if is_outbred.mean() > 0.5 else is_outbred  # In an outbred panel, every line is phased.


def _compute_accuracy(actual: FloatArray, predicted: FloatArray, means: FloatArray) -> float:
    """Return the fraction of the squared error of `means` that `predicted` removes, or 0 if that may be chance."""
    mean_errors = np.square(actual - means, dtype=float)
    gains = mean_errors - np.square(actual - predicted)
    return float(gains.sum() / mean_errors.sum()) if gains.sum() > _MIN_Z_SCORE * np.linalg.norm(gains) else 0.0


class _Imputer:
    """The markers x lines arrays of one run. `dosages` holds predictions at the masked calls until `finish_lines`."""

    def __init__(self, genotypes: Genotypes, seed: int) -> None:
        self.genotypes, self.seed, self.reports = genotypes, seed, list[MethodReport]()
        self.calls, self.phase = _read_float_calls(genotypes), genotypes.read_phase()
        self.is_missing, rng = np.isnan(self.calls), np.random.default_rng(seed)
        call_counts = genotypes.n_markers - self.is_missing.sum(axis=0)
        self.is_dense, self.is_outbred = find_dense_lines(call_counts), _find_outbred_lines(genotypes)
        self.is_masked = sample_masked_calls(self.calls, sample_masked_lines(call_counts, len(self.calls), rng), rng)
        self.means = genotypes.stats.mean.astype(np.float32)[:, None]
        self.dosages, self.is_copied = np.zeros_like(self.calls), np.zeros(len(self.calls), bool)
        self.error_sums = np.zeros(genotypes.n_lines)  # The expected squared error of each line's dosages.
        self._regressed: FloatArray | None = None

    def copy_haplotypes(self) -> None:
        """Impute and phase each chromosome that has enough markers."""
        positions = self.genotypes.markers["position"].to_numpy(float)
        for indices in track_progress(list(self.genotypes.chromosomes.values()), "Imputing"):
            if len(indices) >= _MIN_CHROMOSOME_MARKERS:
                rows = slice(indices[0], indices[-1] + 1)
                self.dosages[rows], self.phase[rows] = impute_chromosome(
                    self.calls[rows],
                    self.is_masked[rows],
                    self.phase[rows],
                    positions[rows],
                    self.is_outbred,
                    self.seed,
                )
                self.is_copied[rows] = True

    def _get_regressed_dosages(self) -> FloatArray:
        if self._regressed is None:
            self._regressed = regress_on_relatives(self.calls, self.is_masked, self.genotypes.ploidy)
        return self._regressed

    def finish_lines(self, is_dense: bool, is_copied: bool) -> None:
        """Keep the most accurate method's dosages for the lines and the markers of these classes, and report it."""
        in_class = (self.is_copied == is_copied)[:, None] & (self.is_dense == is_dense)
        is_target, masked = in_class & self.is_missing, np.nonzero(in_class & self.is_masked)
        if not (is_target.any() or (masked[0].size and not self.is_missing.any())):
            return
        rows, row_indices = np.unique(masked[0], return_inverse=True)
        means = compute_marker_means(np.where(self.is_masked[rows], np.nan, self.calls[rows]), self.genotypes.ploidy)
        actual, means = self.calls[masked], means[row_indices, 0]
        accuracies = {"mean": 0.0}
        if is_copied:
            accuracies["haplotypes"] = _compute_accuracy(actual, self.dosages[masked], means)
        if max(accuracies.values()) < _MIN_UNCONTESTED_ACCURACY:
            accuracies["relatives"] = _compute_accuracy(actual, self._get_regressed_dosages()[masked], means)
        method = max(accuracies, key=accuracies.__getitem__)
        if not is_dense and accuracies.get("haplotypes") and accuracies.get("relatives"):
            # A few markers on one chromosome do not identify a line's family, but regression uses all chromosomes.
            method = "both"
            np.copyto(self.dosages, (self.dosages + self._get_regressed_dosages()) / 2, where=in_class)
            accuracies[method] = _compute_accuracy(actual, self.dosages[masked], means)
        elif method != "haplotypes":
            np.copyto(self.dosages, self.means if method == "mean" else self._get_regressed_dosages(), where=in_class)
        self._add_errors(method, is_target, masked)
        is_unplaced = not is_copied and bool(self.is_copied.any())
        counts = int(is_target.sum()), len(actual)
        self.reports.append(MethodReport(method, not is_dense, is_unplaced, *counts, accuracies[method]))

    def _add_errors(self, method: str, is_target: BoolArray, masked: tuple[IntArray, ...]) -> None:
        """Add the variances of the dosages in `is_target` to `error_sums`, scaled to the error at `masked`."""
        stats = self.genotypes.stats
        marker_variances = stats.sum_squares / np.maximum(stats.call_count, 1)
        masked_sum, target_sums = 0.0, np.zeros(self.genotypes.n_lines)
        for rows in self.genotypes.iter_index_chunks():
            variances = np.broadcast_to(marker_variances[rows, None], (len(rows), len(target_sums)))
            if method == "haplotypes":  # The smallest variance of a call with this expectation.
                spacing = np.where(self.is_outbred, 1, 2).astype(np.float32)
                remainders = self.dosages[rows] - spacing * np.floor(self.dosages[rows] / spacing)
                variances = remainders * (spacing - remainders)
            in_chunk = (masked[0] >= rows[0]) & (masked[0] <= rows[-1])
            masked_sum += variances[masked[0][in_chunk] - rows[0], masked[1][in_chunk]].sum()
            target_sums += (variances * is_target[rows]).sum(axis=0)
        masked_error = np.square(self.calls[masked] - self.dosages[masked]).sum()
        self.error_sums += target_sums * (masked_error / masked_sum if masked_sum and method != "mean" else 1)


@cached
def compute_imputation(genotypes: Genotypes, seed: int = 0) -> Imputation:
    """Impute `genotypes`. Dosages have three decimals, and observed calls are unchanged."""
    require_memory(24 * genotypes.n_lines * genotypes.n_markers, "Imputation")
    imputer = _Imputer(genotypes, seed)
    if genotypes.ploidy == 2:
        imputer.copy_haplotypes()
    for is_copied in (True, False):
        for is_dense in (True, False):
            imputer.finish_lines(is_dense, is_copied)
    dosages = imputer.dosages.round(3, out=imputer.dosages)
    np.copyto(dosages, imputer.calls, where=~imputer.is_missing)
    centered = np.subtract(dosages, imputer.means, out=imputer.calls)
    known_sums = np.einsum("ij,ij->j", centered, centered).astype(float)
    total_sums = known_sums + imputer.error_sums
    reliabilities = np.divide(known_sums, total_sums, out=np.ones_like(known_sums), where=total_sums > 0)
    return Imputation(dosages, imputer.phase, reliabilities, imputer.reports)


def _create_note(report: MethodReport) -> Note:
    method, accuracy = report.method, report.accuracy
    imputed_count, masked_count, label = report.imputed_count, report.masked_count, _METHOD_LABELS[method]
    scope = " of low-density lines" * report.is_low_density + " at unplaced markers" * report.is_unplaced
    text = t"{imputed_count:count missing call}{scope} filled by {label}. On {masked_count:count masked call}, "
    if method == "mean":
        text += t"no other method was clearly more accurate."
    else:
        text += t"it removed {accuracy:.1%} of the squared error of the marker mean."
    return Note("imputation", IMPUTATION_TOPIC, text, is_warning=method == "mean" and imputed_count > 0, **vars(report))


@record_provenance
def impute_genotypes(data: Dataset, *, seed: int = 0) -> Dataset:
    """Replace each missing call with its expected dosage, and phase the heterozygous calls of outbred diploids.

    Mapped markers of diploids are imputed with a haplotype-copying model. Other markers, and polyploids, are imputed
    by regression on relatives. All parameters are estimated from the data. Some observed calls are masked to measure
    the accuracy, and the marker mean is kept if no method beats it. Observed calls and known phase never change.

    Parameters
    ----------
    data : Dataset
        The dataset to impute. Its phenotypes are not used.
    seed : int, default 0
        The seed for masking calls and for sampling phase.

    Returns
    -------
    Dataset
        A dataset without missing calls. `genotypes.to_frame()` has the dosages, and `imputation_reliability` their
        reliability for each line. `receipt.find_notes("imputation")` has the fields `method`, `imputed_count`,
        `masked_count` and `accuracy`: the fraction of the marker mean's squared error that was removed.

    Raises
    ------
    InputError
        `too_few_lines` if `data` has one line; `invalid_integer` for a negative `seed`; `insufficient_memory`.

    Examples
    --------
    >>> imputed = gpviz.impute_genotypes(gpviz.example("wheat"))
    >>> float(imputed.genotypes.missing_rate.max())
    0.0
    """
    genotypes = data.genotypes
    if (line_count := data.n_lines) < 2:
        raise InputError("too_few_lines", t"Imputation needs at least 2 lines, got {line_count}.")
    result = compute_imputation(genotypes, validate_integer("seed", seed, 0))
    imputed = Genotypes.from_array(
        result.dosages.T,
        genotypes.line_ids,
        genotypes.markers,
        ploidy=genotypes.ploidy,
        map_unit=genotypes.map_unit,
        phase=result.phase.T if result.phase.any() else None,
    )
    reliabilities = pd.Series(result.line_reliabilities, index=data.line_ids, name="imputation_reliability")
    notes = [note for note in data.receipt.notes if note.code != "mean_imputation"]
    receipt = replace(data.receipt, notes=(*notes, *map(_create_note, result.reports)))
    reliabilities *= data.get_imputation_reliabilities()
    return replace(data, genotypes=imputed, receipt=receipt, imputation_reliability=reliabilities)
