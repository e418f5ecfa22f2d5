"""The allele that a second batch counts at each marker, determined from allele names or from related lines.

A sign is 1 if both batches count the same allele, -1 if the alleles are swapped, and 0 if that is undetermined.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import Genotypes

_COMPLEMENT = {"A": "T", "T": "A", "C": "G", "G": "C"}
# Subsample sizes that suffice to estimate relationships between the batches.
_MAX_LINES, _MAX_ANCHOR_MARKERS = 600, 4000
_RIDGE_PENALTY = 0.5  # Relative to the mean diagonal of the kernel.
_MIN_BALANCED_MARKERS = 20
_MIN_COSINE = 0.5
_MIN_SQUARED_NORM = 0.5
_STAGE_COUNT, _MAX_ITERATIONS = 8, 8
# On real panels, inference swapped up to a quarter of the markers wrongly in batches below either of these bounds.
_MIN_HOLDOUT_CORRELATION = 0.4
_MIN_VARIANCE_RATIO = 0.75  # Of the dosages in the batch to those in the reference.
_MIN_REVERSED_FRACTION = 0.95  # Above this fraction of swaps, the batch counts the other allele throughout.


@dataclass(frozen=True, eq=False)
class MarkerPairs:
    """The markers that a dataset (`reference`) and a second `batch` share, as parallel index arrays."""

    reference: Genotypes
    reference_indices: IntArray
    batch: Genotypes
    batch_indices: IntArray

    def __len__(self) -> int:
        return len(self.reference_indices)

    def select_markers(self, selection: IntArray | BoolArray) -> MarkerPairs:
        """Return the pairs at the indices or mask `selection`."""
        return MarkerPairs(self.reference, self.reference_indices[selection], self.batch, self.batch_indices[selection])


def _get_allele_names(markers: pd.DataFrame) -> list[np.ndarray]:
    """Return the counted and the other allele of `markers` in upper case, with "" for an unknown allele."""
    columns = (markers[name].astype(object).fillna("") for name in ("counted_allele", "other_allele"))
    return [np.array([str(allele).upper() for allele in column], dtype=object) for column in columns]


def _compute_name_signs(reference_alleles: list[np.ndarray], batch_alleles: list[np.ndarray]) -> IntArray:
    """Return the sign that the allele names imply at each marker. An unknown allele matches any allele."""

    def match_alleles(alleles: list[np.ndarray]) -> BoolArray:
        is_equal = [(a == b) & (a != "") for a, b in zip(reference_alleles, alleles, strict=True)]
        is_unknown = [(a == "") | (b == "") for a, b in zip(reference_alleles, alleles, strict=True)]
        return (is_equal[0] & (is_equal[1] | is_unknown[1])) | (is_equal[1] & is_unknown[0])

    return match_alleles(batch_alleles).astype(int) - match_alleles(batch_alleles[::-1])


@dataclass(frozen=True, eq=False)
class AlleleComparison:
    """The result of comparing allele names, with one element per marker pair."""

    same_strand_signs: IntArray
    opposite_strand_signs: IntArray
    is_named: BoolArray  # Each batch names at least one allele, with the same kind of name.
    is_numbered: BoolArray  # The names are numbers, which software assigns by frequency within a file.
    has_both_alleles: BoolArray  # At least one batch names both alleles.


def _classify_alleles(alleles: list[np.ndarray]) -> np.ndarray:
    """Return for each marker whether its alleles are named by "number", by "role" (REF and ALT) or by "sequence"."""
    codes, names = pd.factorize(np.where(alleles[0] == "", alleles[1], alleles[0]))
    kinds = ["number" if name.isdigit() else "role" if name in ("REF", "ALT") else "sequence" for name in names]
    return np.array(kinds)[codes]


def is_coded_by_frequency(pairs: MarkerPairs, signs: IntArray) -> bool:
    """Return True if no marker has another major allele in the batch, although chance alone would give many one."""
    reference = pairs.reference.allele_frequency[pairs.reference_indices] - 0.5
    batch = (pairs.batch.allele_frequency[pairs.batch_indices] - 0.5) * signs
    is_near_half = (reference != 0) & (batch != 0) & (np.abs(reference) < np.sqrt(0.125 / pairs.batch.n_lines))
    return is_near_half.sum() >= _MIN_BALANCED_MARKERS and not (reference * batch < -1e-9).any()


def compare_allele_names(pairs: MarkerPairs) -> AlleleComparison:
    """Compare the allele names of `pairs`, on the same strand and on the opposite strand."""
    reference_alleles = _get_allele_names(pairs.reference.markers.iloc[pairs.reference_indices])
    batch_alleles = _get_allele_names(pairs.batch.markers.iloc[pairs.batch_indices])
    complements = [
        np.array([_COMPLEMENT.get(allele, allele and "?") for allele in column], dtype=object)
        for column in batch_alleles
    ]
    name_counts = [(counted != "").astype(int) + (other != "") for counted, other in (reference_alleles, batch_alleles)]
    reference_kinds, batch_kinds = map(_classify_alleles, (reference_alleles, batch_alleles))
    return AlleleComparison(
        _compute_name_signs(reference_alleles, batch_alleles),
        _compute_name_signs(reference_alleles, complements),
        is_named=(np.minimum(*name_counts) > 0) & (reference_kinds == batch_kinds),
        is_numbered=reference_kinds == "number",
        has_both_alleles=np.maximum(*name_counts) == 2,
    )


def _get_evenly_spaced_indices(length: int, max_count: int) -> IntArray:
    return np.linspace(0, length - 1, min(length, max_count)).astype(int)


def _sample_lines(pairs: MarkerPairs) -> MarkerPairs:
    reference, batch = (
        genotypes.take_subset(lines=_get_evenly_spaced_indices(genotypes.n_lines, _MAX_LINES))
        for genotypes in (pairs.reference, pairs.batch)
    )
    return replace(pairs, reference=reference, batch=batch)


def _select_anchors(signs: IntArray) -> IntArray:
    """Return the indices of a subsample of the nonzero `signs`."""
    return np.flatnonzero(signs)[_get_evenly_spaced_indices(int(np.count_nonzero(signs)), _MAX_ANCHOR_MARKERS)]


def _read_signed_dosages(pairs: MarkerPairs) -> tuple[FloatArray, FloatArray]:
    """Return both batches as lines x markers arrays scaled to [-1, 1], so that an allele swap negates a column."""
    reference, batch = (
        genotypes.block(indices, scale="dosage", dtype=np.float32) * (2 / genotypes.ploidy) - 1
        for genotypes, indices in ((pairs.reference, pairs.reference_indices), (pairs.batch, pairs.batch_indices))
    )
    return reference, batch


def _read_anchor_dosages(pairs: MarkerPairs, signs: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return both batches at a subsample of the markers with nonzero `signs`, counting the same allele."""
    anchors = _select_anchors(signs)
    reference, batch = _read_signed_dosages(pairs.select_markers(anchors))
    return reference, batch * signs[anchors].astype(np.float32)


def _build_ridge_kernel(reference: FloatArray) -> FloatArray:
    kernel = (reference @ reference.T).astype(float)
    kernel[np.diag_indices(len(kernel))] += _RIDGE_PENALTY * kernel.diagonal().mean() + 1e-6
    return kernel


def _fit_ridge_weights(reference: FloatArray, batch: FloatArray) -> FloatArray:
    """Regress each row of `batch` on the rows of `reference`, and return the batch x reference ridge coefficients."""
    return np.linalg.solve(_build_ridge_kernel(reference), reference @ batch.T).T.astype(np.float32)


def _compute_holdout_correlation(pairs: MarkerPairs, signs: IntArray) -> float:
    """Fit ridge weights on half of the markers, and correlate predicted with observed batch dosages at the others.

    Each batch is centred separately, because incorrect `signs` can always be chosen to match allele frequencies.
    """
    if np.count_nonzero(signs) < 2:
        return 0
    reference, batch = (X - X.mean(axis=0) for X in _read_anchor_dosages(_sample_lines(pairs), signs))
    predicted, observed = _fit_ridge_weights(reference[:, ::2], batch[:, ::2]) @ reference[:, 1::2], batch[:, 1::2]
    return float((predicted * observed).sum() / (np.linalg.norm(predicted) * np.linalg.norm(observed) + 1e-9))


def predict_signs(pairs: MarkerPairs, anchor_signs: IntArray) -> IntArray:
    """Return the sign of each marker's cosine between observed and predicted batch dosages, or 0 if it is weak.

    The dosages are predicted from the reference lines by ridge regression on the markers with nonzero `anchor_signs`.
    Unlike a comparison of allele frequencies, this is valid for a batch that consists of a few families.
    """
    pairs = _sample_lines(pairs)
    reference, batch = _read_anchor_dosages(pairs, anchor_signs)
    weights = _fit_ridge_weights(reference - reference.mean(axis=0), batch - reference.mean(axis=0))

    signs = np.zeros(len(pairs), dtype=int)
    for indices in pairs.reference.iter_index_chunks(np.arange(len(pairs))):
        reference, observed = _read_signed_dosages(pairs.select_markers(indices))
        observed[pairs.batch.is_missing(pairs.batch.read_calls(pairs.batch_indices[indices])).T] = 0
        mean = reference.mean(axis=0)
        predicted = (mean + weights @ (reference - mean)) * (observed != 0)
        dot_product, squared_norm = (observed * predicted).sum(axis=0), (predicted**2).sum(axis=0)
        is_aligned = dot_product**2 > _MIN_COSINE**2 * squared_norm * (observed**2).sum(axis=0)
        signs[indices] = np.sign(dot_product) * (is_aligned & (squared_norm > _MIN_SQUARED_NORM))
    return signs


def _propagate_signs(reference: FloatArray, batch: FloatArray, known_signs: IntArray) -> IntArray:
    """Complete `known_signs` in stages, from the markers whose major allele is clearest to the most balanced ones.

    Each stage is predicted from the earlier ones. Only the first assumes that both batches have the same major allele.
    """
    mean, signs = reference.mean(axis=0), known_signs.copy()
    centred, order = reference - mean, np.argsort(-np.abs(mean * batch.mean(axis=0)))
    for stage in np.array_split(order, _STAGE_COUNT):
        is_known, stage = signs != 0, stage[signs[stage] == 0]
        weights = _fit_ridge_weights(centred[:, is_known], (batch * signs - mean)[:, is_known])
        signs[stage] = np.where((batch[:, stage] * (mean[stage] + weights @ centred[:, stage])).sum(axis=0) < 0, -1, 1)
    return signs


def _optimize_signs(reference: FloatArray, batch: FloatArray, starts: list[IntArray], is_free: BoolArray) -> IntArray:
    """Return the signs under which `batch` is most likely, given the mean and ridge covariance of `reference`.

    From each of `starts`, the signs in `is_free` are updated from the other markers until none changes.
    """
    mean = reference.mean(axis=0)
    centred = reference - mean
    weights = np.linalg.solve(_build_ridge_kernel(centred), centred).T.astype(np.float32)
    precision_diagonal = 1 - (centred.T * weights).sum(axis=1)
    solutions = []
    for signs in starts:
        for _ in range(_MAX_ITERATIONS):
            deviations = batch * signs.astype(np.float32) - mean
            residuals = deviations - deviations @ weights @ centred
            predicted = mean + deviations - residuals / precision_diagonal  # Without the marker's own dosages.
            previous, signs = signs, np.where(is_free, np.sign((batch * predicted).sum(axis=0)).astype(int), signs)
            if np.array_equal(previous, signs):
                break
        solutions.append((float((deviations * residuals).sum()), signs))
    return min(solutions, key=lambda solution: solution[0])[1]


def infer_signs(pairs: MarkerPairs, signs: IntArray, is_unknown: BoolArray) -> IntArray | None:
    """Return `signs` with the `is_unknown` elements estimated from relatives, or None if that is unreliable.

    The search starts from three estimates: no marker is swapped, all are swapped, and `_propagate_signs`.
    """
    anchors = _select_anchors(signs)
    reference, batch = _read_signed_dosages(_sample_lines(pairs).select_markers(anchors))
    stated, is_free = signs[anchors], is_unknown[anchors]
    starts = [stated, np.where(is_free, -stated, stated), _propagate_signs(reference, batch, stated * ~is_free)]
    anchor_signs = np.zeros_like(signs)
    anchor_signs[anchors] = _optimize_signs(reference, batch, starts, is_free)
    inferred = np.where(is_unknown, predict_signs(pairs, anchor_signs), signs)
    # Within one family, swapping a whole linkage block only exchanges the parents, which the calls cannot reveal.
    is_narrow = batch.var(axis=0).sum() < _MIN_VARIANCE_RATIO * reference.var(axis=0).sum()
    is_anchored = is_free.mean() < 0.5 or (anchor_signs[anchors] == -stated).mean() > _MIN_REVERSED_FRACTION
    is_predictable = _compute_holdout_correlation(pairs, inferred) >= _MIN_HOLDOUT_CORRELATION
    return inferred if is_predictable and (is_anchored or not is_narrow) else None
