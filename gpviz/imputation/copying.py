"""Imputation and phasing of one chromosome of diploids, each line as a mosaic of the other lines' haplotypes."""

from collections.abc import Callable
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.imputation.hmm_kernels import fill_alleles, run_backward, run_forward, sample_phase
from gpviz.imputation.masking import compute_marker_means, find_dense_lines, sample_lines
from gpviz.imputation.reference_kernels import WORD_BITS, select_states
from gpviz.runtime.progress import check_cancelled

_MAX_UNSELECTED_STATES = 512  # Up to this number, copying from every haplotype is faster than selecting some.
_SELECTED_STATES = 160
_MAX_CALL_DEVIATION = 0.25  # A dosage further than this from an integer is not used as a call.
_MAX_ESTIMATION_HAPLOTYPES, _MAX_ESTIMATION_MARKERS = 24, 20_000
_INITIAL_PARAMETERS = (-7, -8)  # The base-2 logarithms of the mean switch probability and of the error probability.
_PARAMETER_BOUNDS = ((-16, 1), (-10, -3))
_UNIFORM_DISTANCE = 0.1  # Added to each relative distance, since markers at one position can still recombine.
_MEAN_WEIGHT, _IMPUTED_WEIGHT = 0.01, 0.3  # Of a reference allele that is the marker mean, or has been imputed.
_BURN_IN_CONFIDENCES = (0.0, 0.0, 0.5, 0.5, 0.9, 0.9, 0.9, 0.9)  # In the previous phase, for each iteration.
_FINAL_ITERATIONS = 4


type Parameters = tuple[int, int]


class _Sample(NamedTuple):
    """One haplotype from which parameters are estimated. `alleles` may hide some of `true_alleles`."""

    states: np.ndarray
    prior: FloatArray
    alleles: FloatArray
    true_alleles: FloatArray


def _maximize_on_grid(
    objective: Callable[[Parameters], float], start: Parameters, steps: tuple[Parameters, ...]
) -> Parameters:
    """Return a local maximum of `objective` within `_PARAMETER_BOUNDS`, by repeating each of `steps` while it gains."""
    objective, best, previous = cache(objective), start, None
    while best != previous:
        previous = best
        for step in steps:
            while True:
                trial = (best[0] + step[0], best[1] + step[1])
                is_valid = all(
                    low <= value <= high for value, (low, high) in zip(trial, _PARAMETER_BOUNDS, strict=True)
                )
                if not (is_valid and objective(trial) > objective(best)):
                    break
                best = trial
    return best


def _pack_words(bits: BoolArray) -> np.ndarray:
    """Pack the last axis of `bits` into uint64 words."""
    packed = np.zeros((*bits.shape[:-1], -(-bits.shape[-1] // WORD_BITS) * 8), np.uint8)
    packed[..., : -(-bits.shape[-1] // 8)] = np.packbits(bits, axis=-1, bitorder="little")
    return packed.view(np.uint64)


class CopyingModel:
    """The current haplotypes of all lines on one chromosome, and the updates that improve them.

    An inbred line has one haplotype, on which a heterozygous call is 0.5. An outbred line has two. The haplotypes of
    the dense lines are the references. Dense and low-density lines have separate parameters.
    """

    def __init__(
        self, calls: FloatArray, phase: np.ndarray, positions: FloatArray, is_outbred: BoolArray, seed: int
    ) -> None:
        """`calls` and `phase` are markers x lines."""
        self._is_outbred, self._rng, self._known_phase = is_outbred, np.random.default_rng(seed), phase.T
        self._first_rows = np.concatenate([[0], np.cumsum(1 + is_outbred)])
        self._row_lines = np.repeat(np.arange(len(is_outbred)), 1 + is_outbred)
        self.is_dense = find_dense_lines((~np.isnan(calls)).sum(axis=0))
        self._reference_rows = np.flatnonzero(self.is_dense[self._row_lines])
        distances = np.diff(positions, prepend=positions[0])
        self._distances = distances / (distances.mean() or 1) + _UNIFORM_DISTANCE
        self._parameters = [_INITIAL_PARAMETERS] * 2  # Indexed by `is_dense`.
        self._imputed_weight = _MEAN_WEIGHT
        self._haplotypes = np.tile(compute_marker_means(calls, 2).T / 2, (len(self._row_lines), 1))
        reference_count = len(self._reference_rows)
        max_state_count = 2 * _SELECTED_STATES if is_outbred.any() else _MAX_UNSELECTED_STATES
        self._selects_states = reference_count > max_state_count
        state_count = _SELECTED_STATES if self._selects_states else reference_count
        self._buffers = np.empty((2, len(calls), state_count), np.float32)
        self.set_calls(calls)

    def set_calls(self, calls: FloatArray) -> None:
        """Make the haplotypes agree with the markers x lines `calls`, changing their phase as little as possible."""
        rounded = np.rint(calls)
        self._calls = np.where(np.abs(calls - rounded) <= _MAX_CALL_DEVIATION, rounded, -2).T.astype(np.int8, order="C")
        for line, line_calls in enumerate(self._calls):
            haplotypes = self._get_haplotypes(line)
            if self._is_outbred[line]:
                indices = np.flatnonzero(line_calls == 1)
                differences = np.subtract(*haplotypes[:, indices]) + self._rng.normal(0, 1e-3, len(indices))
                is_first = differences + 2 * self._known_phase[line, indices] > 0
                np.copyto(haplotypes, line_calls / 2, where=line_calls >= 0)
                haplotypes[:, indices] = is_first, ~is_first
            else:
                np.copyto(haplotypes, line_calls / 2, where=line_calls >= 0)
        self._update_references()

    @property
    def dosages(self) -> FloatArray:
        """The markers x lines expected dosages."""
        return (self._haplotypes[self._first_rows[:-1]] + self._haplotypes[self._first_rows[1:] - 1]).T

    @property
    def phase(self) -> np.ndarray:
        """The markers x lines sign of the first haplotype minus the second. Known phase is unchanged."""
        is_first = self._haplotypes[self._first_rows[:-1]] > self._haplotypes[self._first_rows[1:] - 1]
        signs = (2 * is_first.view(np.int8) - 1) * self._is_outbred[:, None]
        return np.where(self._known_phase != 0, self._known_phase, signs).T

    def _get_haplotypes(self, line: int) -> FloatArray:
        return self._haplotypes[self._first_rows[line] : self._first_rows[line + 1]]

    def _update_references(self) -> None:
        """Copy the current haplotypes of the dense lines to the arrays that the kernels read."""
        alleles = self._haplotypes[self._reference_rows]
        codes = (alleles * 255 + 0.5).astype(np.uint8)
        np.copyto(codes, codes.clip(1, 254), where=self._calls[self._row_lines[self._reference_rows]] < 0)
        self._references = np.ascontiguousarray(codes.T)
        if self._selects_states:
            self._reference_words = np.ascontiguousarray(_pack_words(codes > 127).T)

    def _select_states(self, line: int, calls: np.ndarray) -> tuple[np.ndarray, FloatArray]:
        """Return the markers x states alleles that `line` copies from, and the prior probability of each state."""
        is_own = self._row_lines[self._reference_rows] == line
        if not self._selects_states:
            return self._references, (~is_own / (~is_own).sum()).astype(np.float32)
        is_homozygous = (calls == 0) | (calls == 2)
        segment_words = max(round(len(calls) / max(int(np.count_nonzero(calls >= 0)), 1)), 1)
        states = np.empty((len(calls), _SELECTED_STATES), np.uint8)
        line_words, mask_words = _pack_words(np.stack([calls == 2, is_homozygous]))
        select_states(self._references, self._reference_words, is_own, line_words, mask_words, segment_words, states)
        return states, np.full(_SELECTED_STATES, 1 / _SELECTED_STATES, np.float32)

    def _get_observed_alleles(self, line: int) -> FloatArray:
        return np.where(self._calls[line] < 0, -1, self._get_haplotypes(line))

    def _compute_probabilities(self, parameters: Parameters) -> tuple[FloatArray, float]:
        """Return the switch probability before each marker, and the error probability."""
        return -np.expm1(-(2.0 ** parameters[0]) * self._distances).astype(np.float32), 2.0 ** parameters[1]

    def _impute_alleles(
        self, states: np.ndarray, prior: FloatArray, alleles: FloatArray, switches: FloatArray, error: float
    ) -> None:
        """Replace the negative elements of `alleles` with their posterior means."""
        run_forward(states, prior, alleles, switches, error, self._buffers[0])
        run_backward(states, prior, alleles, switches, error, alleles < 0, self._buffers[1])
        fill_alleles(states, *self._buffers, self._imputed_weight, alleles)

    def _collect_samples(self, line: int, is_visible: BoolArray | bool = True) -> list[_Sample]:
        """Return the haplotypes of `line`, with the calls outside the mask `is_visible` hidden."""
        states, prior = self._select_states(line, np.where(is_visible, self._calls[line], -1))
        return [_Sample(states, prior, np.where(is_visible, row, -1), row) for row in self._get_observed_alleles(line)]

    def _maximize_likelihood(self, samples: list[_Sample], start: Parameters) -> Parameters:
        def compute_log_likelihood(parameters: Parameters) -> float:
            (switches, error), no_rows = self._compute_probabilities(parameters), self._buffers[0, :0]
            return sum(
                run_forward(states, prior, alleles[:_MAX_ESTIMATION_MARKERS], switches, error, no_rows)
                for states, prior, alleles, _ in samples
            )

        return _maximize_on_grid(compute_log_likelihood, start, ((1, 0), (-1, 0), (0, 2), (0, -2)))

    def _sample_lines(self, is_dense: bool) -> IntArray:
        lines = np.flatnonzero(self.is_dense == is_dense)
        return sample_lines(lines, _MAX_ESTIMATION_HAPLOTYPES // (2 if self._is_outbred[lines].any() else 1), self._rng)

    def estimate_parameters(self, is_dense: bool) -> None:
        """Maximize the likelihood of a sample of the dense or of the low-density lines."""
        samples = [sample for line in self._sample_lines(is_dense) for sample in self._collect_samples(line)]
        self._parameters[is_dense] = self._maximize_likelihood(samples, self._parameters[is_dense])

    def calibrate_switch_rate(self) -> None:
        """Set the switch rate of the low-density lines to the one that best imputes dense lines with their markers.

        The likelihood of a few markers is a biased guide to imputing the others. It is used only to shift the rate,
        if the two kinds of line differ by more than one grid step, as the progeny of the dense lines do.
        """
        patterns = cycle(self._calls[self._sample_lines(False)] >= 0)
        samples = [
            sample for line in self._sample_lines(True) for sample in self._collect_samples(line, next(patterns))
        ]

        def compute_score(parameters: Parameters) -> float:
            probabilities, score = self._compute_probabilities(parameters), 0.0
            for states, prior, alleles, true_alleles in samples:
                self._impute_alleles(states, prior, imputed := alleles.copy(), *probabilities)
                score -= np.square(imputed - true_alleles)[true_alleles >= 0].sum()
            return score

        start = self._parameters[False]
        difference = start[0] - self._maximize_likelihood(samples, start)[0]
        switch_exponent, error_exponent = _maximize_on_grid(compute_score, start, ((1, 0), (-1, 0)))
        self._parameters[False] = (switch_exponent + difference - np.sign(difference), error_exponent)

    def update_lines(self, lines: IntArray, confidence: float = 0.9, *, samples_phase: bool = True) -> None:
        """Phase and impute `lines` once. `confidence`, from 0 to 1, is the weight of their current phase."""
        probabilities = [self._compute_probabilities(parameters) for parameters in self._parameters]
        for line in lines.tolist():
            check_cancelled()
            is_missing = self._calls[line] < 0
            is_unphased = (self._calls[line] == 1) & (self._known_phase[line] == 0) & self._is_outbred[line]
            has_missing, has_unphased = is_missing.any(), is_unphased.any()
            if not (has_missing or has_unphased):
                continue
            (states, prior), alleles = self._select_states(line, self._calls[line]), self._get_observed_alleles(line)
            switches, error = probabilities[int(self.is_dense[line])]
            if has_unphased:
                softened = np.where(is_unphased, 0.5 + confidence * (alleles - 0.5), alleles)
                for row, buffer in zip(softened, self._buffers, strict=True):
                    run_backward(states, prior, row, switches, error, is_unphased, buffer)
                thresholds = self._rng.logistic(size=is_unphased.sum()) * samples_phase
                swap_weight = float(not self._known_phase[line].any())
                sample_phase(
                    states, prior, *alleles, switches, error, is_unphased, *self._buffers, thresholds, swap_weight
                )
            for row in alleles if has_missing else ():
                self._impute_alleles(states, prior, row, switches, error)
            self._get_haplotypes(line)[:] = alleles
        if self.is_dense[lines].any():
            self._update_references()

    def fit_references(self) -> None:
        """Phase and impute the dense lines."""
        lines = np.flatnonzero(self.is_dense)
        for index, confidence in enumerate(_BURN_IN_CONFIDENCES if self._is_outbred[lines].any() else (0.0,)):
            if index % 2 == 0:
                self.estimate_parameters(is_dense=True)
            self.update_lines(lines, confidence)
            self._imputed_weight = _IMPUTED_WEIGHT
        self.estimate_parameters(is_dense=True)

    def fit_low_density_lines(self) -> None:
        """Estimate the parameters of the low-density lines, and phase those that are outbred."""
        if len(outbred_lines := np.flatnonzero(~self.is_dense & self._is_outbred)):
            for confidence in _BURN_IN_CONFIDENCES[::2]:
                self.estimate_parameters(is_dense=False)
                self.update_lines(outbred_lines, confidence)
        self.estimate_parameters(is_dense=False)
        self.calibrate_switch_rate()

    def predict_dosages(self, lines: IntArray) -> FloatArray:
        """Update `lines`, and return `dosages`, averaged over several samples of the phase if any line is outbred."""
        total, count = np.zeros(self._calls.shape, np.float32).T, _FINAL_ITERATIONS if self._is_outbred.any() else 1
        for index in range(count):
            self.update_lines(lines, samples_phase=index < count - 1)
            total += self.dosages
        return total / count


def impute_chromosome(
    calls: FloatArray, is_masked: BoolArray, phase: np.ndarray, positions: FloatArray, is_outbred: BoolArray, seed: int
) -> tuple[FloatArray, np.ndarray]:
    """Return the expected dosages and the phase of the markers x lines `calls`.

    At the calls in `is_masked`, the dosages are predictions from a fit that has seen none of those calls.
    """
    model = CopyingModel(np.where(is_masked, np.nan, calls), phase, positions, is_outbred, seed)
    model.fit_references()
    if not model.is_dense.all():
        model.fit_low_density_lines()
    predictions = model.predict_dosages(np.flatnonzero(is_masked.any(axis=0)))[is_masked]
    model.set_calls(calls)
    dosages = model.predict_dosages(np.arange(calls.shape[1]))
    dosages[is_masked] = predictions
    return dosages, model.phase
