"""Recombination of haplotypes that are bit-packed, with 64 loci per word.

A population is a plants x 2 haplotypes x words array. A gamete inherits its parent's second haplotype at each locus
that follows an odd number of haplotype switches, so a generation takes a few array operations.
"""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray

_WORD_DTYPE = np.dtype("<u8")
_ALL_BITS = ~np.uint64(0)


def pack_alleles(alleles: BoolArray) -> IntArray:
    """Pack the last axis of the binary array `alleles` into 64-bit words."""
    packed = np.packbits(alleles, axis=-1, bitorder="little")
    padding = [(0, 0)] * (packed.ndim - 1) + [(0, -packed.shape[-1] % 8)]
    return np.pad(packed, padding).view(_WORD_DTYPE)


def unpack_alleles(words: IntArray, n_loci: int) -> IntArray:
    """Unpack the first `n_loci` alleles of `words` to int8. This is the inverse of `pack_alleles`."""
    packed = np.ascontiguousarray(words, dtype=_WORD_DTYPE).view(np.uint8)
    return np.unpackbits(packed, axis=-1, count=n_loci, bitorder="little").view(np.int8)


@dataclass(frozen=True, eq=False)
class Meiosis:
    """Haldane's model: Poisson crossovers on the genetic map, and independent assortment of chromosomes."""

    morgans: FloatArray  # The ascending position of each locus on the concatenated chromosomes.
    chromosome_starts: IntArray  # The index of each chromosome's first locus.
    rng: np.random.Generator

    def simulate_offspring(self, plants: IntArray, parents: IntArray, scaling_factor: float = 1) -> IntArray:
        """Return one offspring per row of `parents`, which holds the indices of its two parents in `plants`."""
        parent_indices = parents.ravel()
        first_haplotypes = plants[parent_indices, 0]
        flip_mask = self._sample_inheritance_masks(len(parent_indices), plants.shape[-1], scaling_factor)
        flip_mask &= (plants[:, 0] ^ plants[:, 1])[parent_indices]
        return (first_haplotypes ^ flip_mask).reshape(len(parents), 2, -1)

    def _sample_inheritance_masks(self, n_gametes: int, n_words: int, scaling_factor: float) -> IntArray:
        """Return a bit mask for each gamete of the loci that it inherits from the second haplotype."""
        map_length = self.morgans[-1] - self.morgans[0]
        n_crossovers = self.rng.poisson(n_gametes * map_length * scaling_factor)
        # `searchsorted` is faster for sorted keys.
        crossover_positions = np.sort(self.morgans[0] + map_length * self.rng.random(n_crossovers))
        assorted_gametes, chromosome = np.nonzero(self.rng.random((n_gametes, len(self.chromosome_starts))) < 0.5)
        gamete = np.concatenate([self.rng.integers(n_gametes, size=n_crossovers), assorted_gametes])
        locus = np.concatenate([np.searchsorted(self.morgans, crossover_positions), self.chromosome_starts[chromosome]])
        # A switch flips the higher bits of its word. With the complement in the next word, the cumulative XOR flips
        # every bit of all later words.
        word_index = gamete * (n_words + 1) + (locus >> 6)
        high_bits = _ALL_BITS << (locus & 63).astype(np.uint64)
        switches = np.zeros(n_gametes * (n_words + 1), dtype=np.uint64)
        np.bitwise_xor.at(switches, word_index, high_bits)
        np.bitwise_xor.at(switches, word_index + 1, ~high_bits)
        return np.bitwise_xor.accumulate(switches.reshape(n_gametes, -1)[:, :-1], axis=1)
