"""The genetic distance from each line to the training set."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel
from gpviz.runtime.progress import check_cancelled

_CHUNK_ROWS = 512


def find_nearest_training_lines(kinship: Kernel, training_indices: IntArray) -> tuple[IntArray, FloatArray, float]:
    """Return the index of each line's nearest other training line, the distance to it, and the outlier threshold.

    Distances are Euclidean, scaled so that the mean squared distance between lines is 1. The threshold is Tukey's
    upper fence of the training lines' distances, or their 95th percentile if that is larger.
    """
    diagonal = kinship.diagonal()
    n_lines = len(diagonal)
    nearest_indices, squared_distances = np.empty(n_lines, dtype=np.intp), np.empty(n_lines)
    offsets = np.full(n_lines, np.inf)
    offsets[training_indices] = diagonal[training_indices] / 2
    for start in range(0, n_lines, _CHUNK_ROWS):
        check_cancelled()
        rows = np.arange(start, min(start + _CHUNK_ROWS, n_lines))
        similarity = kinship[start : start + _CHUNK_ROWS] - offsets
        similarity[rows - start, rows] = -np.inf
        max_similarity = similarity.max(axis=1)
        nearest_indices[rows] = (similarity > max_similarity[:, None] - 1e-9).argmax(axis=1)
        squared_distances[rows] = diagonal[rows] - 2 * max_similarity
    distances = np.sqrt(np.maximum(squared_distances, 0) / (2 * diagonal.mean())).round(6)
    q1, q3, percentile_95 = np.percentile(distances[training_indices], [25, 75, 95])
    return nearest_indices, distances, float(max(q3 + 1.5 * (q3 - q1), percentile_95))
