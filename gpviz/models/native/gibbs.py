"""The compiled Gibbs sampler of BayesA and BayesB, which advances many chains together.

Features are processed in blocks of eight, and each block is read from memory once for all chains. For each chain, the
block's eight dot products with the residuals are computed together. Its effects are then drawn sequentially, with the
block's cross-products replacing the residual updates between them, and the residuals are updated once. This is
algebraically the ordinary single-site sampler.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.models.native.simd import (
    LANE_COUNT,
    Vector,
    add_pairs,
    broadcast_scalar,
    draw_gamma,
    draw_normal,
    draw_uniform,
    extract_lane,
    fma,
    load,
    log,
    njit_inline,
    prefetch,
    select_greater,
    sqrt,
    store,
    sum_lanes,
)
from gpviz.runtime.jit import compile_kernel

PRIOR_DF = 5
"""The degrees of freedom of every variance's prior. The chi-squared draws of `_prepare_draws` assume this value."""

SCALE_PRIOR_SHAPE = 1.1
"""The shape of the Gamma prior on the scale of the effect variances."""

N_TRACED_LINES = 16
TRACE_WIDTH = 3 + N_TRACED_LINES
"""The columns of a trace: inclusion probability, residual variance, genetic variance, and lines' genetic values."""

_SUM_SQUARES, _MEANS = 7, 8  # rows of `ChainState.moments`
_OLD_EFFECT, _INVERSE_DIAGONAL, _NOISE, _THRESHOLD, _PRECISION = range(5)  # rows of `draw_terms`
_TRANSFER, _INCLUDED_COUNT, _PRECISION_SUM = range(3)  # rows of `workspace`
_MAX_ROUNDING_ERROR = 100  # in units of one sweep's error

HYPERPARAMETER_DTYPE = np.dtype(
    [
        ("residual_prior_scale", float),  # S of the residual variance
        ("scale_prior_rate", float),  # the rate of the Gamma prior on `scale`
        ("inclusion_alpha", float),  # the Beta prior of `inclusion`
        ("inclusion_beta", float),
        ("residual_variance", float),
        ("scale", float),  # S of the effect variances
        ("inclusion", float),  # the probability that a feature has an effect
        ("exclusion_log_odds", float),
        ("pending_factor", float),  # a multiplier that has not yet been applied to the stored effects
        ("rounding_error", float),  # accumulated in the genetic values, in units of one sweep's error
    ]
)


class ChainState(NamedTuple):
    """The state of C chains over B blocks of features and R rows of eight lines. Vectors are float32."""

    x: FloatArray  # (B, R, 8 features, 8 lines)
    moments: FloatArray  # (B, C, 9, 8): centered cross-products with later features (0-6), sums of squares, means
    effects: FloatArray  # (B, C, 2, 8): the current draw, and the sum of the retained draws
    record_counts: (
        FloatArray  # (C, R, 8): the summed weights of each line's records, 0 outside the chain's training set
    )
    genetic_values: FloatArray  # (C, R, 8) in float64, centered in the training set
    targets: FloatArray  # (C, R, 8) in float64: the weighted sum of each line's records minus their intercepts
    residuals: FloatArray  # (C, R, 8): `targets` minus the genetic values of those records; they sum to 0
    hyperparameters: np.ndarray  # (C,) of HYPERPARAMETER_DTYPE
    rng_states: IntArray  # (C, 4, 8)
    record_offsets: IntArray  # (C + 1,): where each chain's records start in the next four arrays
    slot: IntArray  # each record's flat index among the R * 8 lines
    environment: IntArray  # codes from 0
    y: FloatArray
    weights: FloatArray  # a record's residual variance is `residual_variance` / weight

    def get_sum_squares(self, chain: int) -> FloatArray:
        """Return the (B, 8) centered sums of squares of the features in the training set of `chain`."""
        return self.moments[:, chain, _SUM_SQUARES]

    def get_means(self, chain: int) -> FloatArray:
        """Return the (B, 8) means of the features in the training set of `chain`."""
        return self.moments[:, chain, _MEANS]


@compile_kernel(error_model="numpy")
def fill_moments(x: FloatArray, record_counts: FloatArray, moments: FloatArray) -> None:
    """Compute `ChainState.moments` into `moments`, which must be zero-initialized."""
    centered = np.empty((1, *x.shape[1:]), dtype=np.float32)
    weighted = np.empty((1, *record_counts.shape[1:]), dtype=np.float32)
    n_records = record_counts.sum(axis=2).sum(axis=1)
    for block in range(len(x)):
        for chain in range(len(record_counts)):
            store(moments, (block, chain, _MEANS), _multiply_block(x, block, record_counts, chain) / n_records[chain])
            for row in range(x.shape[1]):
                for k in range(LANE_COUNT):
                    store(centered, (0, row, k), load(x, (block, row, k)) - moments[block, chain, _MEANS, k])
            for k in range(LANE_COUNT):
                for row in range(x.shape[1]):
                    store(weighted, (0, row), load(centered, (0, row, k)) * load(record_counts, (chain, row)))
                products = _multiply_block(centered, 0, weighted, 0)
                moments[block, chain, _SUM_SQUARES, k] = extract_lane(products, k)
                for j in range(k + 1, LANE_COUNT):
                    moments[block, chain, k, j] = extract_lane(products, j)


@njit_inline
def _multiply_block(x: FloatArray, block: int, vectors: FloatArray, chain: int) -> Vector:
    """Return the dot products of the eight features of `x[block]` with `vectors[chain]`."""
    a = b = c = d = e = f = g = h = broadcast_scalar(0)
    for row in range(x.shape[1]):
        vector = load(vectors, (chain, row))
        a = fma(load(x, (block, row, 0)), vector, a)
        b = fma(load(x, (block, row, 1)), vector, b)
        c = fma(load(x, (block, row, 2)), vector, c)
        d = fma(load(x, (block, row, 3)), vector, d)
        e = fma(load(x, (block, row, 4)), vector, e)
        f = fma(load(x, (block, row, 5)), vector, f)
        g = fma(load(x, (block, row, 6)), vector, g)
        h = fma(load(x, (block, row, 7)), vector, h)
    return add_pairs(add_pairs(add_pairs(a, b), add_pairs(c, d)), add_pairs(add_pairs(e, f), add_pairs(g, h)))


@njit_inline
def _update_residuals(state: ChainState, block: int, chain: int, workspace: FloatArray) -> None:
    """Add to the residuals the block's centered features times the decrease in their effects, from `workspace`."""
    x, decrease = state.x, load(workspace, (_TRANSFER, chain))
    if sum_lanes(select_greater(decrease * decrease, 0, 1)) == 0:
        return
    offset = -sum_lanes(decrease * load(state.moments, (block, chain, _MEANS)))
    for row in range(x.shape[1]):
        even_sum, odd_sum = broadcast_scalar(offset), broadcast_scalar(0)
        for k in range(0, LANE_COUNT, 2):
            even_sum = fma(load(x, (block, row, k)), extract_lane(decrease, k), even_sum)
            odd_sum = fma(load(x, (block, row, k + 1)), extract_lane(decrease, k + 1), odd_sum)
        residuals, counts = load(state.residuals, (chain, row)), load(state.record_counts, (chain, row))
        store(state.residuals, (chain, row), fma(even_sum + odd_sum, counts, residuals))


@njit_inline
def _prepare_draws(state: ChainState, block: int, chain: int, is_sparse: bool, draw_terms: FloatArray) -> None:
    """Draw the block's effect variances, and fill `draw_terms` with all terms that do not depend on the residuals."""
    parameters, rng = state.hyperparameters[chain], state.rng_states
    old_effects = load(state.effects, (block, chain, 0)) * parameters.pending_factor
    # -2 log(u1 u2) is chi-squared with 4 df. An included effect needs 6 df, and an excluded one the prior's 5.
    u1_u2, u3 = draw_uniform(rng, (chain, 0)) * draw_uniform(rng, (chain, 0)), draw_uniform(rng, (chain, 0))
    if is_sparse:
        z = draw_normal(rng, chain)
        is_included = select_greater(old_effects * old_effects, 0, 1)
        chi_squared = fma(log(u1_u2 * fma(is_included, u3, 1 - is_included)), -2, (1 - is_included) * z * z)
    else:
        chi_squared = log(u1_u2 * u3) * -2
    precision = chi_squared / fma(old_effects, old_effects, parameters.scale)
    ridge = precision * parameters.residual_variance
    inverse_diagonal = 1 / (load(state.moments, (block, chain, _SUM_SQUARES)) + ridge)
    threshold = broadcast_scalar(-1)
    if is_sparse:  # with the effect integrated out, a feature is included if its squared product exceeds `threshold`
        odds = draw_uniform(rng, (chain, 0))
        odds = odds / (1 - odds)
        log_ratio = fma(2, parameters.exclusion_log_odds, log(odds * odds / (inverse_diagonal * ridge)))
        threshold = log_ratio * parameters.residual_variance / inverse_diagonal
    noise = draw_normal(rng, chain) * sqrt(inverse_diagonal * parameters.residual_variance)
    store(draw_terms, (chain, _OLD_EFFECT), old_effects)
    store(draw_terms, (chain, _INVERSE_DIAGONAL), inverse_diagonal)
    store(draw_terms, (chain, _NOISE), noise)
    store(draw_terms, (chain, _THRESHOLD), threshold)
    store(draw_terms, (chain, _PRECISION), precision)


@njit_inline
def _draw_effects(
    state: ChainState, block: int, chain: int, accumulate: bool, draw_terms: FloatArray, workspace: FloatArray
) -> None:
    """Draw the block's effects sequentially. Row k of the moments changes only the products of later features."""
    old_effects = load(draw_terms, (chain, _OLD_EFFECT))
    inverse_diagonal = load(draw_terms, (chain, _INVERSE_DIAGONAL))
    noise, threshold = load(draw_terms, (chain, _NOISE)), load(draw_terms, (chain, _THRESHOLD))
    products = fma(old_effects, load(state.moments, (block, chain, _SUM_SQUARES)), load(workspace, (_TRANSFER, chain)))
    for k in range(LANE_COUNT - 1):
        decrease = old_effects - select_greater(products * products, threshold, fma(products, inverse_diagonal, noise))
        products = fma(load(state.moments, (block, chain, k)), extract_lane(decrease, k), products)
    squares = products * products
    new_effects = select_greater(squares, threshold, fma(products, inverse_diagonal, noise))
    store(state.effects, (block, chain, 0), new_effects)
    if accumulate:
        store(state.effects, (block, chain, 1), load(state.effects, (block, chain, 1)) + new_effects)
    is_included = select_greater(squares, threshold, 1)
    precision = select_greater(squares, threshold, load(draw_terms, (chain, _PRECISION)))
    store(workspace, (_TRANSFER, chain), old_effects - new_effects)
    store(workspace, (_INCLUDED_COUNT, chain), load(workspace, (_INCLUDED_COUNT, chain)) + is_included)
    store(workspace, (_PRECISION_SUM, chain), load(workspace, (_PRECISION_SUM, chain)) + precision)


@compile_kernel(error_model="numpy")
def run_sweeps(
    state: ChainState, active_chains: IntArray, is_sparse: bool, accumulate: bool, trace: FloatArray
) -> None:
    """Advance `active_chains` by one sweep for each row of `trace`, which has shape (sweeps, C, `TRACE_WIDTH`).

    `is_sparse` selects BayesB. If `accumulate` is True, each draw of the effects is added to their running sum.
    """
    draw_terms = np.empty((len(state.hyperparameters), 5, LANE_COUNT), dtype=np.float32)
    workspace = np.empty((3, len(state.hyperparameters), LANE_COUNT), dtype=np.float32)
    for trace_row in trace:
        for chain in active_chains:
            _draw_intercepts_and_residual_variance(state, chain)
        workspace[:] = 0
        _sweep_effects(state, active_chains, is_sparse, accumulate, draw_terms, workspace)
        for chain in active_chains:
            if state.hyperparameters[chain].rounding_error > _MAX_ROUNDING_ERROR:
                _recompute_residuals(state, chain, workspace)
            n_included = sum_lanes(load(workspace, (_INCLUDED_COUNT, chain)))
            _draw_scale(state, chain, is_sparse, n_included, sum_lanes(load(workspace, (_PRECISION_SUM, chain))))
            _write_trace(state, chain, trace_row[chain])


@njit(error_model="numpy", _nrt=False)
def _sweep_effects(
    state: ChainState,
    active_chains: IntArray,
    is_sparse: bool,
    accumulate: bool,
    draw_terms: FloatArray,
    workspace: FloatArray,
) -> None:
    """Draw every effect once. `workspace` passes vectors between the phases, and sums over the included effects."""
    # Draws within a chain are serially dependent, so separate loops over the chains allow pipelining.
    rows_per_chain = -(-state.x.shape[1] // len(active_chains))
    for block in range(len(state.x)):
        for i, chain in enumerate(active_chains):
            _prefetch_next_block(state.x, block, i * rows_per_chain, rows_per_chain, 0)
            _prepare_draws(state, block, chain, is_sparse, draw_terms)
        for i, chain in enumerate(active_chains):
            _prefetch_next_block(state.x, block, i * rows_per_chain, rows_per_chain, 1)
            store(workspace, (_TRANSFER, chain), _multiply_block(state.x, block, state.residuals, chain))
        for i, chain in enumerate(active_chains):
            _prefetch_next_block(state.x, block, i * rows_per_chain, rows_per_chain, 2)
            _draw_effects(state, block, chain, accumulate, draw_terms, workspace)
        for i, chain in enumerate(active_chains):
            _prefetch_next_block(state.x, block, i * rows_per_chain, rows_per_chain, 3)
            _update_residuals(state, block, chain, workspace)
            for row in range(0, 9, 2):
                prefetch(state.moments, (block + 1, chain, row))
            prefetch(state.effects, (block + 1, chain, 0))


@njit_inline
def _prefetch_next_block(x: FloatArray, block: int, start_row: int, row_count: int, phase: int) -> None:
    """Prefetch quarter number `phase` of `row_count` rows of the next block, to overlap latency with computation."""
    first_cache_line = 4 * start_row + phase * row_count
    for cache_line in range(first_cache_line, first_cache_line + row_count):
        prefetch(x, (block + 1, 0, 2 * cache_line))


@njit(error_model="numpy")
def _recompute_residuals(state: ChainState, chain: int, workspace: FloatArray) -> None:
    """Recompute the residuals of `chain` from its effects, which resets the rounding error that rescaling amplifies."""
    residuals, targets = state.residuals[chain].ravel(), state.targets[chain].ravel()
    for i in range(len(targets)):
        residuals[i] = targets[i]
    for block in range(len(state.x)):
        store(workspace, (_TRANSFER, chain), 0 - load(state.effects, (block, chain, 0)))
        _update_residuals(state, block, chain, workspace)
    state.hyperparameters[chain].rounding_error = 0


@njit(error_model="numpy")
def _draw_intercepts_and_residual_variance(state: ChainState, chain: int) -> None:
    """Draw each environment's intercept and the residual variance, and rebuild the targets and residuals of `chain`."""
    parameters, rng = state.hyperparameters[chain], state.rng_states
    genetic_values, targets = state.genetic_values[chain].ravel(), state.targets[chain].ravel()
    records = range(state.record_offsets[chain], state.record_offsets[chain + 1])
    slot, environment, y, weights = state.slot, state.environment, state.y, state.weights
    intercepts = np.zeros(environment[records.start : records.stop].max() + 1)
    environment_sizes = np.zeros(len(intercepts))
    for i in records:
        intercepts[environment[i]] += weights[i] * (y[i] - genetic_values[slot[i]])
        environment_sizes[environment[i]] += weights[i]
    for k, size in enumerate(environment_sizes):
        z = extract_lane(draw_normal(rng, chain), 0)
        intercepts[k] = intercepts[k] / size + z * math.sqrt(parameters.residual_variance / size)
    sum_squares = mean_residual = 0.0
    total_weight = environment_sizes.sum()
    for i in records:
        residual = y[i] - intercepts[environment[i]] - genetic_values[slot[i]]
        sum_squares += weights[i] * residual**2
        mean_residual += weights[i] * residual / total_weight
        targets[slot[i]] = 0
    chi_squared = 2 * draw_gamma((len(records) + PRIOR_DF) / 2, rng, chain)
    parameters.residual_variance = (parameters.residual_prior_scale + sum_squares) / chi_squared
    for i in records:  # the features are centered in the training set, so they are orthogonal to the mean residual
        targets[slot[i]] += weights[i] * (y[i] - intercepts[environment[i]] - mean_residual)
    record_counts, residuals = state.record_counts[chain].ravel(), state.residuals[chain].ravel()
    for i in range(len(record_counts)):
        residuals[i] = targets[i] - record_counts[i] * genetic_values[i]


@njit(error_model="numpy")
def _draw_scale(state: ChainState, chain: int, is_sparse: bool, n_included: float, precision_sum: float) -> None:
    """Draw the inclusion probability and the scale, then rescale the scale and all effects by a common factor.

    With thousands of effects, they and the scale are so strongly correlated that Gibbs steps alone mix slowly. The
    rescaling is a Metropolis step, whose target is a normal density times `factor ** (2 * SCALE_PRIOR_SHAPE - 1)`.
    """
    parameters, rng = state.hyperparameters[chain], state.rng_states
    if is_sparse:
        a = draw_gamma(parameters.inclusion_alpha + n_included, rng, chain) + 1e-300
        b = draw_gamma(parameters.inclusion_beta + len(state.x) * LANE_COUNT - n_included, rng, chain) + 1e-300
        parameters.inclusion, parameters.exclusion_log_odds = a / (a + b), math.log(b) - math.log(a)
    scale_rate = parameters.scale_prior_rate + precision_sum / 2
    parameters.scale = draw_gamma(SCALE_PRIOR_SHAPE + n_included * PRIOR_DF / 2, rng, chain) / scale_rate
    genetic_values, targets = state.genetic_values[chain].ravel(), state.targets[chain].ravel()
    record_counts, residuals = state.record_counts[chain].ravel(), state.residuals[chain].ravel()
    slots = state.slot[state.record_offsets[chain] : state.record_offsets[chain + 1]]
    weights = state.weights[state.record_offsets[chain] : state.record_offsets[chain + 1]]
    total_weight = weights.sum()
    mean = sum_squares = cross_product = 0.0
    for i, slot in enumerate(slots):
        genetic_values[slot] = (targets[slot] - residuals[slot]) / record_counts[slot]
        mean += weights[i] * genetic_values[slot] / total_weight
    for i, slot in enumerate(slots):
        sum_squares += weights[i] * (genetic_values[slot] - mean) ** 2
        cross_product += weights[i] * (genetic_values[slot] - mean) * targets[slot] / record_counts[slot]
    curvature = sum_squares / parameters.residual_variance + 2 * parameters.scale_prior_rate * parameters.scale
    z = extract_lane(draw_normal(rng, chain), 0)
    factor = cross_product / parameters.residual_variance / curvature + z / math.sqrt(curvature)
    is_accepted = extract_lane(draw_uniform(rng, (chain, 0)), 0) < max(factor, 0) ** (2 * SCALE_PRIOR_SHAPE - 1)
    parameters.pending_factor = factor if is_accepted else 1.0
    parameters.scale *= parameters.pending_factor**2
    parameters.rounding_error = (parameters.rounding_error + 1) * parameters.pending_factor
    for i in range(len(genetic_values)):
        genetic_values[i] = (genetic_values[i] - mean) * parameters.pending_factor if record_counts[i] else 0


@njit(error_model="numpy")
def _write_trace(state: ChainState, chain: int, row: FloatArray) -> None:
    """Write the `TRACE_WIDTH` monitored quantities of `chain` into `row`."""
    parameters, genetic_values = state.hyperparameters[chain], state.genetic_values[chain].ravel()
    slots = state.slot[state.record_offsets[chain] : state.record_offsets[chain + 1]]
    sum_squares = 0.0
    for slot in slots:
        sum_squares += genetic_values[slot] ** 2
    row[0], row[1], row[2] = parameters.inclusion, parameters.residual_variance, sum_squares / len(slots)
    for k in range(N_TRACED_LINES):
        row[3 + k] = genetic_values[slots[k * len(slots) // N_TRACED_LINES]]
