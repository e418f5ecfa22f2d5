"""Expected allele dosages from sequencing read counts (Martin et al. 2010), at any ploidy.

A read from a line with k of P copies shows the alternate allele with probability r = (k/P)(1 - e) + (1 - k/P)e, and k
has a binomial (Hardy-Weinberg) prior with frequency p. EM estimates p and the error rate e for each marker.

An amplicon may favour one allele. This bias multiplies the odds of r by a factor per marker (Gerard et al. 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.errors import InputError
from gpviz.runtime.progress import check_cancelled

_BLOCK_ELEMENTS = 2**18
_TOLERANCE = 1e-5
_MAX_ITERATIONS = 200
_MIN_ERROR_RATE, _MAX_ERROR_RATE = 1e-6, 0.2  # Near 0.5, errors are confounded with heterozygosity.
_MIN_FREQUENCY = 1e-9
_LOG_BIAS_SD = 0.7  # Of the normal prior.


@dataclass(frozen=True, eq=False)
class ReadModelFit:
    """The read-count model fitted in one population."""

    dosages: FloatArray  # Lines x markers; NaN where there are no reads.
    allele_frequency: FloatArray  # Of the alternate allele.
    error_rate: FloatArray
    log_bias: FloatArray  # Positive if reads favour the alternate allele.


class _CountPatterns(NamedTuple):
    """The distinct (marker, reference count, alternate count) triples, sorted by marker."""

    marker_index: IntArray
    read_counts: FloatArray  # 2 x patterns: reference and alternate.
    line_count: FloatArray  # The lines with this pattern; 0 for the pattern without reads.

    def select_markers(self, mask: BoolArray) -> _CountPatterns:
        """Return the patterns of the markers in `mask`, with those markers renumbered from 0."""
        is_selected = mask[self.marker_index]
        marker_index = (np.cumsum(mask) - 1)[self.marker_index[is_selected]]
        return _CountPatterns(marker_index, self.read_counts[:, is_selected], self.line_count[is_selected])


def expected_dosages(
    ref: np.ndarray,
    alt: np.ndarray,
    *,
    ploidy: int = 2,
    populations: Sequence[str] | np.ndarray | None = None,
    estimates_bias: bool = False,
) -> FloatArray:
    """Return the posterior mean dosage of the alternate allele as float32, with NaN where a line has no reads.

    `ref` and `alt` are lines x markers read counts, in which NaN or a negative value means no reads. If `populations`
    gives one label per line, the model is fitted separately in each population. If `estimates_bias`, each marker
    may favour one allele.
    """
    ref, alt = np.asarray(ref), np.asarray(alt)
    if ref.shape != alt.shape or ref.ndim != 2 or (populations is not None and len(populations) != len(ref)):
        raise InputError(
            "read_count_shape_mismatch",
            t"`ref` and `alt` must be lines x markers arrays of the same shape, got {ref.shape} and {alt.shape}. "
            t"`populations` must be None or have one label per line.",
        )
    labels = np.zeros(len(ref)) if populations is None else np.asarray(populations, dtype=object)
    population_codes = pd.factorize(labels, use_na_sentinel=False)[0]
    dosages = np.empty(ref.shape, dtype=np.float32, order="F")
    for code in np.unique(population_codes):
        line_indices = np.flatnonzero(population_codes == code)
        step = max(_BLOCK_ELEMENTS // len(line_indices), 1)
        for start in range(0, ref.shape[1], step):
            block_index = line_indices, slice(start, start + step)
            fit = fit_read_model(ref[block_index], alt[block_index], ploidy, estimates_bias=estimates_bias)
            dosages[block_index] = fit.dosages
    return dosages


def fit_read_model(ref: np.ndarray, alt: np.ndarray, ploidy: int = 2, *, estimates_bias: bool = False) -> ReadModelFit:
    """Fit each marker of one population by EM. Lines with equal read counts share one posterior."""
    n_markers = ref.shape[1]
    ref, alt = (np.where(counts.T > 0, counts.T, 0).astype(np.int64) for counts in (ref, alt))
    ref_radix, alt_radix = ref.max(initial=0) + 1, alt.max(initial=0) + 1
    pattern_index, keys = pd.factorize(((np.arange(n_markers)[:, None] * ref_radix + ref) * alt_radix + alt).ravel())
    marker_index = keys // (ref_radix * alt_radix)
    read_counts = np.array([keys // alt_radix % ref_radix, keys % alt_radix], dtype=float)
    has_reads = read_counts.any(axis=0)
    patterns = _CountPatterns(marker_index, read_counts, np.bincount(pattern_index) * has_reads)

    called_line_count = np.maximum(np.bincount(marker_index, patterns.line_count, n_markers), 1)
    alt_fractions = patterns.line_count * read_counts[1] / np.maximum(read_counts.sum(axis=0), 1)
    initial_frequency = np.bincount(marker_index, alt_fractions, n_markers) / called_line_count
    fits = []
    # A bias can be mistaken for a shift by one dosage, so the likelihood has several maxima.
    for log_bias in (0, -_LOG_BIAS_SD, _LOG_BIAS_SD) if estimates_bias else (0,):
        start = np.array([initial_frequency, np.full(n_markers, 0.01), np.full(n_markers, log_bias)])
        fits.append(_run_em(_clip_estimates(start), patterns, ploidy, estimates_bias))
    best_fit = np.argmax([_compute_log_density(fit, patterns, ploidy) for fit in fits], axis=0) if estimates_bias else 0
    estimates = np.array(fits)[best_fit, :, np.arange(n_markers)].T
    posterior_mean = np.arange(ploidy + 1) @ _compute_posterior(estimates, patterns, ploidy)
    # Rounding makes a marker without alternate reads exactly monomorphic.
    dosages = np.where(has_reads, posterior_mean.round(5), np.nan)[pattern_index].reshape(n_markers, -1).T
    return ReadModelFit(dosages, *estimates)


def _run_em(estimates: FloatArray, patterns: _CountPatterns, ploidy: int, estimates_bias: bool) -> FloatArray:
    """Update `estimates` until each marker has converged."""
    active_markers, active_patterns = np.arange(estimates.shape[1]), patterns
    for _ in range(_MAX_ITERATIONS):
        check_cancelled()
        new_estimates = _run_em_step(estimates[:, active_markers], active_patterns, ploidy, estimates_bias)
        is_unconverged = np.abs(new_estimates - estimates[:, active_markers]).max(axis=0) > _TOLERANCE
        estimates[:, active_markers] = new_estimates
        if not is_unconverged.any():
            break
        if not is_unconverged.all():
            active_markers = active_markers[is_unconverged]
            active_patterns = active_patterns.select_markers(is_unconverged)
    return estimates


def _compute_log_density(estimates: FloatArray, patterns: _CountPatterns, ploidy: int) -> FloatArray:
    """Return each marker's log likelihood plus the log prior of its bias, up to a constant."""
    log_likelihood = np.logaddexp.reduce(_compute_log_joint(estimates, patterns, ploidy)) * patterns.line_count
    return np.bincount(patterns.marker_index, log_likelihood) - (estimates[2] / _LOG_BIAS_SD) ** 2 / 2


def _clip_estimates(estimates: FloatArray) -> FloatArray:
    """Clip `estimates`, whose rows are allele frequencies, error rates and log biases, to their bounds."""
    bounds = np.array([[_MIN_FREQUENCY, 1 - _MIN_FREQUENCY], [_MIN_ERROR_RATE, _MAX_ERROR_RATE], [-np.inf, np.inf]])
    return np.clip(estimates, bounds[:, :1], bounds[:, 1:])


def _compute_alt_probability(error_rate: FloatArray, ploidy: int) -> FloatArray:
    """Return the probability that a read shows the alternate allele, as a dosages x markers array."""
    alt_fraction = np.arange(ploidy + 1)[:, None] / ploidy
    return alt_fraction * (1 - error_rate) + (1 - alt_fraction) * error_rate


def _compute_log_joint(estimates: FloatArray, patterns: _CountPatterns, ploidy: int) -> FloatArray:
    """Return the log probability of each dosage and the reads, as a dosages x patterns array."""
    (frequency, error_rate, log_bias), dosage = estimates, np.arange(ploidy + 1)[:, None]
    ref, alt = patterns.read_counts
    log_binomial = np.log([[comb(ploidy, k)] for k in range(ploidy + 1)])
    log_prior = log_binomial + dosage * np.log(frequency) + (ploidy - dosage) * np.log1p(-frequency)
    alt_probability = _compute_alt_probability(error_rate, ploidy)
    log_probability = np.log(alt_probability).take(patterns.marker_index, axis=1)
    log_joint: FloatArray = (
        log_prior.take(patterns.marker_index, axis=1) + log_probability * alt + log_probability[::-1] * ref
    )
    if log_bias.any():
        log_joint += log_bias.take(patterns.marker_index) * alt
        log_joint -= np.log1p(alt_probability * np.expm1(log_bias)).take(patterns.marker_index, axis=1) * (ref + alt)
    return log_joint


def _compute_posterior(estimates: FloatArray, patterns: _CountPatterns, ploidy: int) -> FloatArray:
    """Return the posterior probability of each dosage, as a dosages x patterns array."""
    posterior = _compute_log_joint(estimates, patterns, ploidy)
    posterior -= posterior.max(axis=0)
    np.exp(posterior, out=posterior)
    posterior /= posterior.sum(axis=0)
    return posterior


def _run_em_step(estimates: FloatArray, patterns: _CountPatterns, ploidy: int, estimates_bias: bool) -> FloatArray:
    """Return `estimates` after one EM update."""
    n_markers, (_, error_rate, log_bias) = estimates.shape[1], estimates
    starts = np.searchsorted(patterns.marker_index, np.arange(n_markers))
    weights = _compute_posterior(estimates, patterns, ploidy) * patterns.line_count
    line_count, ref, alt = (np.add.reduceat(weights * count, starts, axis=1) for count in (1, *patterns.read_counts))
    alt_fraction = np.arange(ploidy + 1)[:, None] / ploidy
    alt_probability = _compute_alt_probability(error_rate, ploidy)
    frequency = (alt_fraction * line_count).sum(axis=0) / np.maximum(line_count.sum(axis=0), 1)
    if estimates_bias:  # One damped Newton step, after which the counts are corrected for the bias.
        biased = alt_probability * np.exp(log_bias) / (1 + alt_probability * np.expm1(log_bias))
        gradient = (alt - (ref + alt) * biased).sum(axis=0) - log_bias / _LOG_BIAS_SD**2
        curvature = ((ref + alt) * biased * (1 - biased)).sum(axis=0) + 1 / _LOG_BIAS_SD**2
        log_bias = log_bias + np.clip(gradient / curvature, -0.5, 0.5)
        alt = alt * np.exp(-log_bias)
    error_count = error_rate * (alt * (1 - alt_fraction) / alt_probability + ref * alt_fraction / (1 - alt_probability))
    is_informative = alt_fraction[:, 0] != 0.5  # The reads of a balanced heterozygote do not depend on the error rate.
    depth = (ref + alt)[is_informative].sum(axis=0)
    error_rate = np.divide(error_count[is_informative].sum(axis=0), depth, out=error_rate.copy(), where=depth > 1e-9)
    return _clip_estimates(np.array([frequency, error_rate, log_bias]))
