"""Detection of samples that are copies of one another, apart from genotyping errors."""

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.errors import Unavailable
from gpviz.prepare.quality import compute_line_quality
from gpviz.structure.ibs import compute_distance_matrix

MAX_RELATIVE_DISTANCE = 0.06
"""Two lines are near-duplicates below this fraction of the median distance between lines."""

_MAX_MARKERS = 4000  # Enough to estimate a small distance, and it bounds the cost of n² pairs.
_MAX_MEDIAN_LINES = 500


def find_duplicates(data: Dataset) -> tuple[pd.DataFrame, float]:
    """Return a table by line, and the distance below which two lines are near-duplicates.

    The table has the `nearest` line and its `distance`. For a near-duplicate, it also has the line to keep instead
    (`original`) and `original_distance`. A phenotyped line is kept first, and then the one with the most calls.
    """
    genotypes, line_ids = data.genotypes, data.line_ids.to_numpy()
    if not genotypes.stats.sum_squares.any():
        raise Unavailable("no_polymorphic_markers", t"No marker is polymorphic.")
    genotypes = genotypes.select_polymorphic()
    marker_indices = np.arange(0, genotypes.n_markers, genotypes.n_markers // _MAX_MARKERS + 1)
    distances = compute_distance_matrix(genotypes.take_subset(markers=marker_indices))
    step = data.n_lines // _MAX_MEDIAN_LINES + 1
    sample = distances[::step, ::step]
    threshold = MAX_RELATIVE_DISTANCE * float(np.median(sample[np.triu_indices(len(sample), 1)]))
    nearest, originals = np.zeros(data.n_lines, dtype=int), np.full(data.n_lines, -1)
    is_kept = np.zeros(data.n_lines, dtype=bool)
    for index in np.lexsort((compute_line_quality(data.genotypes)["missing"].to_numpy(), ~data.phenotyped)):
        row = distances[index].copy()
        row[index] = np.inf
        nearest[index] = row.argmin()
        if row[nearest[index]] <= threshold and row[original := np.where(is_kept, row, np.inf).argmin()] <= threshold:
            originals[index] = original if is_kept[original] else -1
        is_kept[index] = originals[index] < 0
    rows = np.arange(data.n_lines)
    table = {
        "nearest": line_ids[nearest],
        "distance": distances[rows, nearest],
        "original": np.where(is_kept, None, line_ids[originals]),
        "original_distance": np.where(is_kept, np.nan, distances[rows, originals]),
    }
    return pd.DataFrame(table, index=data.line_ids), threshold
