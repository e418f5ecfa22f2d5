"""The compiled selection of a bounded set of reference haplotypes for one line."""

import numpy as np
from numba import njit

from gpviz.runtime.jit import compile_kernel

WORD_BITS = 64
_MAX_MISMATCHES = 1023
_MASK_1, _MASK_2, _MASK_4, _MASK_8 = (np.uint64(0x0101010101010101 * byte) for byte in (0x55, 0x33, 0x0F, 0x01))


@njit(inline="always")
def _count_bits(word: np.uint64) -> np.int32:
    word -= (word >> np.uint64(1)) & _MASK_1
    word = (word & _MASK_2) + ((word >> np.uint64(2)) & _MASK_2)
    return np.int32((((word + (word >> np.uint64(4))) & _MASK_4) * _MASK_8) >> np.uint64(56))


@compile_kernel()
def select_states(
    haplotypes: np.ndarray,
    words: np.ndarray,
    is_excluded: np.ndarray,
    line_words: np.ndarray,
    mask_words: np.ndarray,
    segment_words: int,
    states: np.ndarray,
) -> None:
    """Fill each column of `states` with a mosaic of the columns of `haplotypes` that best match a line.

    `words` (words x haplotypes) and `line_words` are alleles packed as bits, and are compared at the bits of
    `mask_words`. Each segment of `segment_words` words takes the haplotypes with the fewest mismatches in it and in
    the two adjacent segments. A haplotype keeps its column for as long as it is selected.
    """
    haplotype_count, state_count = haplotypes.shape[1], states.shape[1]
    selected = np.zeros(state_count, np.uint32)
    mismatches, histogram = np.zeros(haplotype_count, np.int32), np.zeros(_MAX_MISMATCHES + 2, np.int32)
    is_selected, is_assigned = np.zeros(haplotype_count, np.bool_), np.zeros(haplotype_count, np.bool_)
    for start in range(0, len(words), segment_words):
        mismatches.fill(0)
        histogram.fill(0)
        for index in range(max(start - segment_words, 0), min(start + 2 * segment_words, len(words))):
            line_word, mask_word = line_words[index], mask_words[index]
            for h in range(haplotype_count):
                mismatches[h] += _count_bits((words[index, h] ^ line_word) & mask_word)
        for h in range(haplotype_count):
            count = 2 * mismatches[h] + (not is_assigned[h])  # A tie favours the current selection.
            mismatches[h] = _MAX_MISMATCHES + 1 if is_excluded[h] else min(count, _MAX_MISMATCHES)
            histogram[mismatches[h]] += 1
        threshold, tie_count = 0, state_count
        while histogram[threshold] < tie_count:
            tie_count -= histogram[threshold]
            threshold += 1
        for h in range(haplotype_count):
            is_selected[h] = mismatches[h] < threshold or (mismatches[h] == threshold and tie_count > 0)
            tie_count -= mismatches[h] == threshold
        candidate = 0
        for k in range(state_count):
            if start == 0 or not is_selected[selected[k]]:
                while not is_selected[candidate] or is_assigned[candidate]:
                    candidate += 1
                selected[k] = candidate
                candidate += 1
        for h in range(haplotype_count):
            is_assigned[h] = is_selected[h]
        for j in range(start * WORD_BITS, min((start + segment_words) * WORD_BITS, len(states))):
            for k in range(state_count):
                states[j, k] = haplotypes[j, selected[k]]
