"""Single-cross hybrids of simulated inbred parents."""

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.runtime.memory import require_memory


def replace_heterozygous_calls(genotypes: Genotypes, seed: int) -> Genotypes:
    """Replace each heterozygous call with a random homozygote, so that a pair of parents determines its hybrid."""
    calls = genotypes.read_calls()
    is_heterozygous = calls == 1
    calls[is_heterozygous] = np.random.default_rng([seed, 7]).choice([0, 2], is_heterozygous.sum())
    return Genotypes.from_array(calls.T, genotypes.line_ids, genotypes.markers)


def cross_parents(parents: Genotypes, groups: pd.Series, marker_indices: IntArray) -> tuple[Genotypes, pd.DataFrame]:
    """Return the genotypes of all hybrids at `marker_indices`, and their `parent1` and `parent2` by hybrid ID.

    The first of `groups` is crossed with all other lines. A single group gives a half diallel.
    """
    is_first = (groups == groups.iloc[0]).to_numpy()
    is_crossed = ~np.tri(len(groups), dtype=bool) if is_first.all() else np.outer(is_first, ~is_first)
    require_memory(int(is_crossed.sum()) * (300 + 32 * len(marker_indices)), "This simulation")
    first, second = np.nonzero(is_crossed)
    calls, line_ids = parents.read_calls(marker_indices).T, parents.line_ids
    pedigree = pd.DataFrame({"parent1": line_ids[first], "parent2": line_ids[second]})
    pedigree.index = pd.Index(line_ids[first] + " x " + line_ids[second], name="line", dtype=object)
    dosages = (calls[first] + calls[second]) // 2
    return Genotypes.from_array(dosages, pedigree.index, parents.markers.iloc[marker_indices]), pedigree


def sample_tested_hybrids(pedigree: pd.DataFrame, untested_ids: pd.Index, count: int, seed: int) -> IntArray:
    """Return the ascending row indices of `count` random hybrids that have no parent in `untested_ids`."""
    indices = np.flatnonzero(~pedigree.isin(list(untested_ids)).any(axis=1))
    if count > (maximum := len(indices)):
        raise InputError(
            "conflicting_parameters",
            t"{Option('hybrids')} must be at most {maximum:,}, the number of crosses of the parents, got {count:,}.",
            parameter="hybrids",
            limiting_parameter="n_lines",
        )
    return np.sort(np.random.default_rng([seed, 8]).choice(indices, count, replace=False))
