"""Quality statistics for the filters: missing rates, heterozygosity and Hardy-Weinberg equilibrium (HWE).

Fractional dosages are rounded to the nearest genotype.
"""

from math import comb

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.core.genotypes import MISSING_CALL, Genotypes
from gpviz.runtime.cache import cached


def read_rounded_calls(genotypes: Genotypes, marker_indices: IntArray) -> IntArray:
    """Return the markers x lines calls as int8, with -1 for missing."""
    calls = genotypes.read_calls(marker_indices)
    return calls if genotypes.has_hard_calls else np.nan_to_num(np.rint(calls), nan=MISSING_CALL).astype(np.int8)


def _count_true(mask: BoolArray, axis: int) -> IntArray:
    return mask.view(np.uint8).sum(axis=axis, dtype=np.uint32)


@cached
def compute_line_quality(genotypes: Genotypes) -> pd.DataFrame:
    """Compute each line's `missing` fraction of markers and `heterozygous` fraction of calls."""
    call_count, heterozygous_count = np.zeros((2, genotypes.n_lines))
    for marker_indices in genotypes.iter_index_chunks():
        calls = read_rounded_calls(genotypes, marker_indices)
        call_count += _count_true(calls >= 0, 0)
        heterozygous_count += _count_true((calls > 0) & (calls < genotypes.ploidy), 0)
    missing_rate = (genotypes.n_markers - call_count) / genotypes.n_markers
    heterozygosity = heterozygous_count / np.maximum(call_count, 1)
    return pd.DataFrame({"missing": missing_rate, "heterozygous": heterozygosity}, index=genotypes.line_ids)


@cached
def compute_hwe_p_values(genotypes: Genotypes) -> FloatArray:
    """Compute each marker's χ² p-value against binomial genotype frequencies; 1 for a monomorphic marker."""
    ploidy = genotypes.ploidy
    dosage = np.arange(ploidy + 1)
    observed = np.empty((genotypes.n_markers, ploidy + 1))
    for marker_indices in genotypes.iter_index_chunks():
        calls = read_rounded_calls(genotypes, marker_indices)
        observed[marker_indices] = np.column_stack([_count_true(calls == k, 1) for k in range(ploidy + 1)])
    n = observed.sum(axis=1, keepdims=True)
    p = (observed @ dosage)[:, None] / np.maximum(n * ploidy, 1)
    expected = n * [comb(ploidy, k) for k in dosage] * p**dosage * (1 - p) ** (ploidy - dosage)
    terms = np.divide((observed - expected) ** 2, expected, out=np.zeros_like(expected), where=expected > 0)
    return chdtrc(max(ploidy - 1, 1), terms.sum(axis=1))
