"""Compiled regression trees (CART), which evaluate splits on eight features at a time.

A marker has few distinct values, so the best split needs no sorting: one pass over a node's lines scores three
thresholds for each of eight features. For continuous features, the lines' own values are the candidate thresholds.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.models.native.simd import (
    LANE_COUNT,
    Vector,
    allocate_aligned,
    broadcast_scalar,
    extract_lane,
    fma,
    load,
    njit_inline,
    prefetch,
    select_greater,
    sum_lanes,
)
from gpviz.runtime.jit import compile_kernel
from gpviz.runtime.progress import check_cancelled

_MAX_LEVELS = 10
_MIN_BLOCKS = 100

NODE_DTYPE = np.dtype([("feature", np.int64), ("left", np.int64), ("threshold", float), ("value", float)])
"""A tree node. `left` is the index of the left child, or 0 for a leaf. The right child is at `left + 1`."""


class PackedFeatures(NamedTuple):
    """A feature matrix whose columns are assigned at random to blocks of up to eight."""

    x: FloatArray  # (blocks, lines, 8); unused lanes are 0
    columns: IntArray  # (blocks, 8): the feature index in each lane
    levels: FloatArray  # (blocks, _MAX_LEVELS, 8): each feature's distinct values, ascending
    threshold_counts: IntArray  # (blocks,): thresholds in `levels`; the number of lines if there are too many levels


def pack_features(matrix: FloatArray) -> PackedFeatures:
    """Pack the columns of a Fortran-ordered float32 `matrix`. Under 200 columns, each block holds one."""
    n_lines, n_features = matrix.shape
    block_width = min(max(n_features // _MIN_BLOCKS, 1), LANE_COUNT)
    n_blocks = -(-n_features // block_width)
    permutation = np.random.default_rng(0).permutation(n_features)
    packed = PackedFeatures(
        allocate_aligned(n_blocks, n_lines, LANE_COUNT),
        np.zeros((n_blocks, LANE_COUNT), dtype=np.int64),
        allocate_aligned(n_blocks, _MAX_LEVELS, LANE_COUNT),
        np.zeros(n_blocks, dtype=np.int64),
    )
    for lane in range(block_width):
        check_cancelled()
        columns = permutation[lane * n_blocks : (lane + 1) * n_blocks]
        packed.columns[: len(columns), lane] = columns
        packed.x[: len(columns), :, lane] = matrix.T[columns]
    return packed


@compile_kernel()
def fill_levels(packed: PackedFeatures) -> None:
    """Compute `packed.levels` and `packed.threshold_counts` in place, by insertion sort."""
    for block, x in enumerate(packed.x):
        for lane in range(LANE_COUNT):
            levels, level_count = packed.levels[block, :, lane], 0
            for value in x[:, lane]:
                index = 0
                while index < level_count and levels[index] < value:
                    index += 1
                if index < level_count and levels[index] == value:
                    continue
                if level_count == _MAX_LEVELS:
                    level_count = len(x) + 1
                    break
                for j in range(level_count, index, -1):
                    levels[j] = levels[j - 1]
                levels[index] = value
                level_count += 1
            packed.threshold_counts[block] = max(packed.threshold_counts[block], level_count - 1)


@njit_inline
def _compute_gain(sums: Vector, counts: Vector, node_size: float) -> Vector:
    """Return the decrease in the sum of squares, over `node_size`, for a child with these centered `sums`."""
    size_product = counts * (node_size - counts)
    return select_greater(size_product, 0.5, sums * sums / size_product)


@njit(error_model="numpy", _nrt=False)
def _find_best_split(
    packed: PackedFeatures, block_order: IntArray, n_tried: int, lines: IntArray, counts: FloatArray, sums: FloatArray
) -> tuple[int, int, float]:
    """Return the block, lane and threshold of the best split of `lines`, or block -1 if no feature separates them.

    The first `n_tried` blocks of `block_order` are searched, and more only if those give no split. The first wins ties.
    """
    x, node_size = packed.x, 0.0
    for count in counts:
        node_size += count
    best_gain, best_split = np.float32(0), (-1, 0, 0.0)
    for n_visited, block in enumerate(block_order):
        if n_visited >= n_tried and best_gain > 0:
            break
        prefetch_block = block_order[min(n_visited + 2, len(block_order) - 1)]
        prefetch(packed.levels, (prefetch_block, 0))
        prefetch(packed.levels, (prefetch_block, 2))
        use_levels = packed.threshold_counts[block] < len(lines)
        thresholds, n_thresholds = (packed.levels, packed.threshold_counts[block]) if use_levels else (x, len(lines))
        for start in range(0, n_thresholds, 3):
            i, j, k = start, min(start + 1, n_thresholds - 1), min(start + 2, n_thresholds - 1)
            if not use_levels:
                i, j, k = lines[i], lines[j], lines[k]
            a, b, c = load(thresholds, (block, i)), load(thresholds, (block, j)), load(thresholds, (block, k))
            sum_a = sum_b = sum_c = count_a = count_b = count_c = broadcast_scalar(0)
            for row, line in enumerate(lines):
                prefetch(x, (prefetch_block, line))
                values = load(x, (block, line))
                mask_a = select_greater(values, a, 1)
                mask_b = select_greater(values, b, 1)
                mask_c = select_greater(values, c, 1)
                sum_a, count_a = fma(mask_a, sums[row], sum_a), fma(mask_a, counts[row], count_a)
                sum_b, count_b = fma(mask_b, sums[row], sum_b), fma(mask_b, counts[row], count_b)
                sum_c, count_c = fma(mask_c, sums[row], sum_c), fma(mask_c, counts[row], count_c)
            gain_a = _compute_gain(sum_a, count_a, node_size)
            gain_b = _compute_gain(sum_b, count_b, node_size)
            gain_c = _compute_gain(sum_c, count_c, node_size)
            is_better = select_greater(gain_a, best_gain, 1) + select_greater(gain_b, best_gain, 1)
            if sum_lanes(is_better + select_greater(gain_c, best_gain, 1)):
                for gain, threshold in ((gain_a, a), (gain_b, b), (gain_c, c)):
                    for lane in range(LANE_COUNT):
                        if extract_lane(gain, lane) > best_gain:
                            best_gain = extract_lane(gain, lane)
                            best_split = block, lane, extract_lane(threshold, lane)
    return best_split


@compile_kernel(error_model="numpy")
def build_tree(
    packed: PackedFeatures,
    lines: IntArray,
    y: FloatArray,
    counts: FloatArray,
    n_tried: int,
    max_leaf_size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the nodes of one tree on records with bootstrap `counts`. Each node tries `n_tried` random blocks."""
    tree, n_nodes = np.zeros(2 * len(lines), dtype=NODE_DTYPE), 1
    block_order = np.arange(len(packed.x))
    stack = [(0, np.arange(len(lines)))]
    while stack:
        node_index, rows = stack.pop()
        node, values, weights = tree[node_index], y[rows], counts[rows]
        node.value = (weights * values).sum() / weights.sum()
        if len(rows) <= max_leaf_size or values.min() == values.max():
            continue
        for i in range(n_tried):  # a partial Fisher-Yates shuffle
            j = i + int(rng.random() * (len(block_order) - i))
            block_order[i], block_order[j] = block_order[j], block_order[i]
        sums = (weights * (values - node.value)).astype(np.float32)
        block, lane, threshold = _find_best_split(packed, block_order, n_tried, lines[rows], weights, sums)
        if block < 0:
            continue
        left_max, right_min, is_left = -np.inf, np.inf, np.empty(len(rows), dtype=np.bool_)
        for i, row in enumerate(rows):
            value = packed.x[block, lines[row], lane]
            is_left[i] = value <= threshold
            left_max, right_min = (max(left_max, value), right_min) if is_left[i] else (left_max, min(right_min, value))
        node.feature, node.left, node.threshold = packed.columns[block, lane], n_nodes, (left_max + right_min) / 2
        stack.append((n_nodes, rows[is_left]))
        stack.append((n_nodes + 1, rows[~is_left]))
        n_nodes += 2
    return tree[:n_nodes].copy()


@compile_kernel()
def evaluate_tree(tree: np.ndarray, matrix: FloatArray) -> FloatArray:
    """Return the prediction of `tree` for each row of `matrix`."""
    predictions = np.empty(len(matrix))
    for row in range(len(matrix)):
        node = tree[0]
        while node.left:
            node = tree[node.left + (matrix[row, node.feature] > node.threshold)]
        predictions[row] = node.value
    return predictions
