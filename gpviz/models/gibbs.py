"""The driver of the Gibbs sampler: data layout, priors, and sampling until convergence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.models.gibbs_diagnostics import compute_effective_sample_size, compute_r_hat
from gpviz.runtime.interruptible import run_interruptibly
from gpviz.runtime.memory import require_memory
from gpviz.runtime.progress import Stage, check_cancelled, track_stage
from gpviz.structure.axes import compute_column_signs
lazy from gpviz.models.native.gibbs import (
    HYPERPARAMETER_DTYPE,
    PRIOR_DF,
    SCALE_PRIOR_SHAPE,
    TRACE_WIDTH,
    ChainState,
    fill_moments,
    run_sweeps,
)
lazy from gpviz.models.native.simd import LANE_COUNT, allocate_aligned, create_rng_state

MAX_R_HAT = 1.05
MIN_EFFECTIVE_SAMPLE_SIZE = 100
_OPERATIONS_PER_CALL = 2e9  # lines x features x sweeps between progress updates: about 0.1 s
_PACKING_CHUNK_BLOCKS = 256


class GibbsSchedule(NamedTuple):
    """Chain lengths: after `burn_in`, each chain retains `min_sweeps`, and up to `max_sweeps` until convergence."""

    n_chains: int
    burn_in: int
    min_sweeps: int
    max_sweeps: int


@dataclass(frozen=True, eq=False)
class Posterior:
    """Posterior means and convergence diagnostics for one training set."""

    effects: FloatArray
    residual_variance: float
    inclusion: float
    sweeps: int  # retained from each chain
    r_hat: float  # the maximum over the traced lines' genetic values
    ess: float  # the minimum effective sample size over the same values
    r_hat_variances: float  # the maximum over the residual and genetic variances

    @property
    def has_converged(self) -> bool:
        """Whether the genetic values, which determine the predictions, pass both convergence criteria."""
        return bool(self.r_hat <= MAX_R_HAT and self.ess >= MIN_EFFECTIVE_SAMPLE_SIZE)


def sample_posteriors(
    x: FloatArray,
    training_sets: Sequence[Records],
    prior_r2: Sequence[float],
    inclusion_prior: tuple[float, float] | None,
    schedule: GibbsSchedule,
) -> list[Posterior]:
    """Sample BayesB, or BayesA if `inclusion_prior` is None, for each training set on the lines x features `x`."""
    n_trace_rows = max(schedule.burn_in, schedule.max_sweeps) * schedule.n_chains * len(training_sets)
    require_memory(16 * TRACE_WIDTH * n_trace_rows, "Gibbs sampling", "Use fewer sweeps or chains.")
    state, y_scales = _initialize_chains(x, training_sets, prior_r2, inclusion_prior, schedule.n_chains)
    is_sparse = inclusion_prior is not None
    chains_by_set = np.arange(len(state.hyperparameters)).reshape(len(training_sets), -1)
    trace = np.empty((0, chains_by_set.size, TRACE_WIDTH), dtype=np.float32)
    pending_sets, posteriors = list(range(len(training_sets))), {}
    with track_stage("Gibbs sampling", schedule.burn_in + schedule.min_sweeps) as stage:
        _advance_chains(state, chains_by_set.ravel(), schedule.burn_in, stage, is_sparse=is_sparse, accumulate=False)
        while pending_sets:
            n_sweeps = min(max(schedule.min_sweeps - len(trace), len(trace) // 2), schedule.max_sweeps - len(trace))
            stage.total = stage.completed + n_sweeps
            active_chains = chains_by_set[pending_sets].ravel()
            new_trace = _advance_chains(state, active_chains, n_sweeps, stage, is_sparse=is_sparse, accumulate=True)
            trace = np.concatenate([trace, new_trace])
            for index in pending_sets:
                posterior = _summarize_draws(state, trace, chains_by_set[index], x.shape[1], y_scales[index])
                if posterior.has_converged or len(trace) == schedule.max_sweeps:
                    posteriors[index] = posterior
            pending_sets = [index for index in pending_sets if index not in posteriors]
    return [posteriors[index] for index in range(len(training_sets))]


def _advance_chains(
    state: ChainState, active_chains: IntArray, n_sweeps: int, stage: Stage, *, is_sparse: bool, accumulate: bool
) -> FloatArray:
    """Run `n_sweeps` sweeps in cancellable chunks, and return their trace."""
    trace = np.zeros((n_sweeps, len(state.hyperparameters), TRACE_WIDTH), dtype=np.float32)
    operations_per_sweep = len(state.x) * LANE_COUNT * (state.record_counts[0].size + 200) * len(active_chains)
    chunk_size = math.ceil(_OPERATIONS_PER_CALL / operations_per_sweep)
    for start in range(0, n_sweeps, chunk_size):
        chunk = trace[start : start + chunk_size]
        run_interruptibly(run_sweeps, state, active_chains, is_sparse, accumulate, chunk)
        stage.advance(len(chunk))
    return trace


def _summarize_draws(
    state: ChainState, trace: FloatArray, chains: IntArray, n_features: int, y_scale: float
) -> Posterior:
    """Pool the `chains` of one training set, and convert their means back to the trait's units by `y_scale`."""
    draws = trace[:, chains].astype(float)
    effects = sum(state.effects[:, chain, 1].astype(float) for chain in chains) / (len(trace) * len(chains))
    # A feature that is constant in the training set keeps its prior, whose mean is exactly 0.
    tolerance = 1e-9 * state.get_means(chains[0]) ** 2 * state.record_counts[chains[0]].sum()
    effects = np.where(state.get_sum_squares(chains[0]) > tolerance, effects, 0)
    return Posterior(
        effects=effects.ravel()[:n_features] * y_scale,
        residual_variance=float(draws[..., 1].mean() * y_scale**2),
        inclusion=float(draws[..., 0].mean()),
        sweeps=len(trace),
        r_hat=float(compute_r_hat(draws[..., 3:]).max()),
        ess=float(compute_effective_sample_size(draws[..., 3:]).min()),
        r_hat_variances=float(compute_r_hat(draws[..., 1:3]).max()),
    )


def _initialize_chains(
    x: FloatArray,
    training_sets: Sequence[Records],
    prior_r2: Sequence[float],
    inclusion_prior: tuple[float, float] | None,
    chains_per_set: int,
) -> tuple[ChainState, FloatArray]:
    """Return the initial state of all chains, and for each training set the divisor that standardizes its y.

    The divisor is signed, so that a trait and its negative give the same draws.
    """
    line_indices = np.unique(np.concatenate([records.line for records in training_sets]))
    slots = _assign_slots(line_indices, len(x))
    n_chains = len(training_sets) * chains_per_set
    n_blocks, n_rows = -(-x.shape[1] // LANE_COUNT), slots.max() // LANE_COUNT + 1
    require_memory(4 * n_blocks * LANE_COUNT * (n_rows * LANE_COUNT + 11 * n_chains), "Gibbs sampling")
    responses = [records.center_by_environment() for records in training_sets]
    # The priors refer to a record of mean weight, as `prior_r2` does, so that imprecise records do not widen them.
    weights = [records.get_weights() / records.get_weights().mean() for records in training_sets]
    y_scales = np.array([_compute_signed_scale(y, w) for y, w in zip(responses, weights, strict=True)])
    set_indices = [index for index in range(len(training_sets)) for _ in range(chains_per_set)]
    seeds = [seed for records in training_sets for seed in np.random.SeedSequence(records.seed).spawn(chains_per_set)]
    state = ChainState(
        x=_pack_features(x, line_indices, slots, n_blocks, n_rows),
        moments=allocate_aligned(n_blocks, n_chains, 9, LANE_COUNT),
        effects=allocate_aligned(n_blocks, n_chains, 2, LANE_COUNT),
        record_counts=allocate_aligned(n_chains, n_rows, LANE_COUNT),
        genetic_values=np.zeros((n_chains, n_rows, LANE_COUNT)),
        targets=np.zeros((n_chains, n_rows, LANE_COUNT)),
        residuals=allocate_aligned(n_chains, n_rows, LANE_COUNT),
        hyperparameters=np.zeros(n_chains, dtype=HYPERPARAMETER_DTYPE),
        rng_states=np.stack([create_rng_state(seed) for seed in seeds]),
        record_offsets=np.cumsum([0, *(len(training_sets[i]) for i in set_indices)]),
        slot=np.concatenate([slots[training_sets[i].line] for i in set_indices]),
        environment=np.concatenate([training_sets[i].build_design_matrix().argmax(axis=1) for i in set_indices]),
        y=np.concatenate([(responses[i] - responses[i].mean()) / y_scales[i] for i in set_indices]),
        weights=np.concatenate([weights[i] for i in set_indices]),
    )
    for chain, i in enumerate(set_indices):
        state.record_counts[chain].flat = np.bincount(slots[training_sets[i].line], weights[i], n_rows * LANE_COUNT)
    chunk_size = math.ceil(_OPERATIONS_PER_CALL / (8 * state.x[0].size * n_chains))
    for start in range(0, n_blocks, chunk_size):
        blocks = slice(start, start + chunk_size)
        run_interruptibly(fill_moments, state.x[blocks], state.record_counts, state.moments[blocks])
    for chain, i in enumerate(set_indices):
        feature_variance = state.get_sum_squares(chain).astype(float).sum() / weights[i].sum()
        initial_r2 = (chain % chains_per_set + 0.5) / chains_per_set  # dispersed, so that R-hat is informative
        _set_priors(state.hyperparameters[chain], feature_variance or 1.0, prior_r2[i], inclusion_prior, initial_r2)
    return state, y_scales


def _compute_signed_scale(y: FloatArray, weights: FloatArray) -> float:
    """Compute the standard deviation of `y` under `weights` of mean 1, with a sign that changes with that of `y`."""
    deviations = y - np.average(y, weights=weights)
    sign = compute_column_signs(deviations[:, None] / y.std())[0]
    return float(sign * np.sqrt(weights @ deviations**2 / (len(y) - 1)))


def _set_priors(
    parameters: np.void,
    feature_variance: float,
    prior_r2: float,
    inclusion_prior: tuple[float, float] | None,
    initial_r2: float,
) -> None:
    """Set BGLR's default priors for a trait of unit variance, and initial values that correspond to `initial_r2`."""
    alpha, beta = inclusion_prior or (1, 0)
    parameters["inclusion_alpha"], parameters["inclusion_beta"] = alpha, beta
    parameters["inclusion"] = inclusion = alpha / (alpha + beta)
    parameters["exclusion_log_odds"] = math.log(1 / inclusion - 1) if inclusion_prior else 0
    parameters["residual_prior_scale"] = (1 - prior_r2) * (PRIOR_DF + 2)
    scale_mode = prior_r2 * (PRIOR_DF + 2) / feature_variance / inclusion
    parameters["scale_prior_rate"] = (SCALE_PRIOR_SHAPE - 1) / scale_mode
    parameters["residual_variance"] = 1 - initial_r2
    parameters["scale"] = initial_r2 * (PRIOR_DF - 2) / feature_variance / inclusion
    parameters["pending_factor"] = 1


def _assign_slots(line_indices: IntArray, n_lines: int) -> IntArray:
    """Return, for each of `n_lines` lines, its flat index in the packed rows of eight; 0 if not in `line_indices`.

    A line's lane does not depend on which other lines are present, and those add exact zeros to a chain's sums. A
    chain's draws are therefore bitwise identical in any batch.
    """
    slots = np.zeros(n_lines, dtype=np.int64)
    for lane in range(LANE_COUNT):
        lane_lines = line_indices[line_indices % LANE_COUNT == lane]
        slots[lane_lines] = lane + LANE_COUNT * np.arange(len(lane_lines))
    return slots


def _pack_features(x: FloatArray, line_indices: IntArray, slots: IntArray, n_blocks: int, n_rows: int) -> FloatArray:
    """Build `ChainState.x`. The last block is padded with zero features, which do not change the posterior."""
    packed = allocate_aligned(n_blocks, n_rows, LANE_COUNT, LANE_COUNT)
    for start in range(0, n_blocks, _PACKING_CHUNK_BLOCKS):
        check_cancelled()
        stop = start + _PACKING_CHUNK_BLOCKS
        destination, source = packed[start:stop], x[:, start * LANE_COUNT : stop * LANE_COUNT].T
        padded = np.zeros((len(destination) * LANE_COUNT, n_rows * LANE_COUNT), dtype=np.float32)
        padded[: len(source), slots[line_indices]] = source[:, line_indices]
        destination[:] = padded.reshape(-1, LANE_COUNT, n_rows, LANE_COUNT).swapaxes(1, 2)
    return packed
