"""Mendelian conflicts between lines and their stated parents, at any ploidy."""

import numpy as np
import pandas as pd

from gpviz.core.genotypes import Genotypes
from gpviz.prepare.quality import compute_line_quality, read_rounded_calls

_MIN_OUTBRED_HETEROZYGOSITY = 0.15


def count_conflicts(genotypes: Genotypes, pedigree: pd.DataFrame) -> pd.DataFrame:
    """Count the `informative` markers and the `conflicts` of each line that has a testable parent in `pedigree`.

    Where both parents are the same homozygote, so is any descendant, however it was selfed. That is the test if both
    are genotyped. A line with one genotyped parent is tested only if both are outbred, because it is then a direct
    offspring, and cannot be the opposite homozygote of that parent.
    """
    line_ids, ploidy = genotypes.line_ids, genotypes.ploidy
    parents = np.array([line_ids.get_indexer(pedigree[name].reindex(line_ids)) for name in ("parent1", "parent2")])
    first, second = parents.max(axis=0), parents.min(axis=0)
    is_outbred = compute_line_quality(genotypes)["heterozygous"].to_numpy() >= _MIN_OUTBRED_HETEROZYGOSITY
    lines = np.flatnonzero((second >= 0) | ((first >= 0) & is_outbred & is_outbred[first]))
    has_both_parents = second[lines] >= 0
    first, second = first[lines], np.where(has_both_parents, second[lines], first[lines])
    informative_counts, conflict_counts = np.zeros((2, len(lines)), dtype=int)
    for marker_indices in genotypes.iter_index_chunks() if len(lines) else ():
        calls = read_rounded_calls(genotypes, marker_indices)
        progeny, parent = calls[:, lines], calls[:, first]
        is_informative = (parent == calls[:, second]) & ((parent == 0) | (parent == ploidy)) & (progeny >= 0)
        # With one parent, a heterozygote is compatible with either homozygote, and says nothing.
        is_informative &= has_both_parents | (progeny == 0) | (progeny == ploidy)
        informative_counts += is_informative.sum(axis=0)
        conflict_counts += (is_informative & (progeny != parent)).sum(axis=0)
    return pd.DataFrame({"informative": informative_counts, "conflicts": conflict_counts}, index=line_ids[lines])
