"""The candidate parents, their pairs and their coancestry."""

import os
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.core.names import to_name_list
from gpviz.errors import InputError
from gpviz.io.id_lists import read_ids
from gpviz.io.sources import Upload
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.kernels.storage import subset_dense_kernel
from gpviz.messages import Option
from gpviz.runtime.memory import require_memory

_BYTES_PER_CROSS = 200


def locate_parents(genotypes: Genotypes, source: Any, description: str) -> IntArray:
    """Return the ascending indices of the lines in `source`, which is a sequence of IDs or a file of IDs."""
    is_file = isinstance(source, os.PathLike | Upload) or (isinstance(source, str) and source not in genotypes.line_ids)
    line_ids = read_ids(source, genotypes.line_ids) if is_file else to_name_list(source)
    return np.unique(genotypes.locate_lines(line_ids, description))


def select_best_parents(values: pd.Series, pool: IntArray, count: int | None) -> IntArray:
    """Return the `count` indices in `pool` with the largest `values`, or all of them if `count` is None."""
    return pool[np.argsort(-values.to_numpy()[pool], kind="stable")][:count]


def list_pairs(parents: IntArray, first_pool: IntArray, second_pool: IntArray | None) -> tuple[IntArray, IntArray]:
    """Return the indices in `parents` of both parents of each distinct cross, within one pool or between two."""
    parent_count = len(parents)
    require_memory(_BYTES_PER_CROSS * parent_count**2 // 2, f"The crosses among {parent_count:,} parents")
    in_first = np.isin(parents, first_pool)
    in_second = in_first if second_pool is None else np.isin(parents, second_pool)
    is_pair = in_first[:, None] & in_second
    first, second = np.nonzero(is_pair & ~np.tril(is_pair.T))
    if not len(first):
        raise InputError(
            "too_few_parents",
            t"A cross needs two different parents, and each pool at least one. There "
            t"{'is' if parent_count == 1 else 'are'} {parent_count:count parent} in all. Add lines to "
            t"{Option('parents')}.",
        )
    return first, second


def compute_coancestry(genotypes: Genotypes, line_indices: IntArray) -> FloatArray:
    """Compute 1 - H / H0 for each pair of `line_indices`.

    H is the probability that an allele drawn from each line differs, and H0 is its mean over all pairs of lines in
    `genotypes`. For contributions c, c'Fc is then the fraction of the panel's expected heterozygosity that is lost.
    """
    frequencies, ploidy = genotypes.allele_frequency, genotypes.ploidy
    kinship = subset_dense_kernel(compute_compact_kinship(genotypes.select_polymorphic()), line_indices)
    products = kinship * genotypes.stats.sum_squares.sum() / genotypes.n_lines / ploidy**2
    offsets = sum((2 * frequencies[chunk] - 1) @ block.T for chunk, block in genotypes.iter_blocks()) / ploidy
    offsets = np.asarray(offsets)[line_indices]
    return (2 * products + offsets[:, None] + offsets) / (2 * frequencies @ (1 - frequencies))
