"""Cohorts: the sets of records within which the trial design can compare lines without markers."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from gpviz.core.arrays import IntArray

MIN_SHARED_LINES = 20
"""Environments join a cohort if they share this many lines, or half of their lines, with other environments."""


def _build_membership(set_index: IntArray, line_index: IntArray) -> sparse.csr_array:
    """Build sets x lines, with 1 where the set has a record of the line."""
    return sparse.csr_array((np.ones(len(line_index), dtype=bool), (set_index, line_index))).astype(np.int64)


def find_connected_sets(set_index: IntArray, line_index: IntArray) -> IntArray:
    """Return each record's connected component, two sets being connected if they share a line."""
    membership = _build_membership(set_index, line_index)
    graph = sparse.block_array([[None, membership], [membership.T, None]])
    return connected_components(graph, directed=False)[1][set_index].astype(np.intp)


def find_cohorts(environment_index: IntArray, line_index: IntArray, block_index: IntArray | None = None) -> IntArray:
    """Return each record's cohort, numbered by decreasing number of lines.

    A set of environments that shares enough lines joins the set with which it shares most, until none does. A cohort
    of one environment is then split where the levels of `block_index` share no line.
    """
    cohort_index = environment_index
    while True:
        membership = _build_membership(cohort_index, line_index)
        line_counts, shared_counts = membership.sum(axis=1), membership @ (membership.sum(axis=0) > 1)
        joining = np.flatnonzero(shared_counts >= np.minimum(MIN_SHARED_LINES, line_counts / 2))
        if not len(joining):
            break
        overlaps = membership @ membership.T - sparse.diags_array(line_counts, dtype=np.int64)
        links = sparse.csr_array((np.ones(len(joining)), (joining, overlaps.argmax(axis=1)[joining])), overlaps.shape)
        cohort_index = connected_components(links, directed=False)[1][cohort_index].astype(np.intp)
    if block_index is not None:
        is_alone = _build_membership(cohort_index, environment_index).sum(axis=1)[cohort_index] == 1
        set_index = combine_indices(cohort_index, np.where(is_alone, block_index, 0))
        cohort_index = find_connected_sets(set_index, combine_indices(cohort_index, line_index))
    line_counts = _build_membership(cohort_index, line_index).sum(axis=1)
    return np.argsort(np.argsort(-line_counts, kind="stable"))[cohort_index]


def combine_indices(first: IntArray, second: IntArray) -> IntArray:
    """Number the combinations of `first` and `second` that occur, in sorted order."""
    return np.unique(first.astype(np.int64) * (second.max() + 1) + second, return_inverse=True)[1]
