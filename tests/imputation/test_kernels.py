"""The compiled kernels against dense and exhaustive versions."""

import numpy as np

from gpviz.imputation.copying import _pack_words
from gpviz.imputation.hmm_kernels import fill_alleles, run_backward, run_forward
from gpviz.imputation.reference_kernels import select_states


def test_forward_backward_matches_dense_transition_matrices():
    rng, error = np.random.default_rng(0), 0.02
    states = rng.choice([0, 255, 90], (30, 11), p=[0.45, 0.45, 0.1]).astype(np.uint8)
    prior = np.float32([0, *[0.1] * 10])
    alleles, switches = rng.choice(np.float32([-1, 0, 1]), 30), rng.uniform(0.01, 0.3, 30).astype(np.float32)
    is_missing, reference = alleles < 0, states / 255
    matches = np.where(alleles[:, None] == 1, reference, 1 - reference)
    emissions = np.where(is_missing[:, None], 1, matches * (1 - error) + (1 - matches) * error)
    steps = [((1 - r) * np.eye(11) + r * prior) * emission for r, emission in zip(switches, emissions, strict=True)]
    forward, backward = [prior], [np.ones(11)]
    for step, reversed_step in zip(steps, steps[::-1], strict=True):
        forward.append(forward[-1] @ step)
        backward.insert(0, reversed_step @ backward[0])
    weights = np.array(forward[1:]) * backward[1:] * np.where(states == 90, 0.3, 1)
    expected = np.where(is_missing, (weights * reference).sum(axis=1) / weights.sum(axis=1), alleles)

    buffers = np.empty((2, *states.shape), np.float32)
    log_likelihood = run_forward(states, prior, alleles, switches, error, buffers[0])
    run_backward(states, prior, alleles, switches, error, is_missing, buffers[1])
    fill_alleles(states, *buffers, 0.3, alleles)
    np.testing.assert_allclose(log_likelihood, np.log(forward[-1].sum()), rtol=1e-5)
    np.testing.assert_allclose(alleles, expected, atol=1e-5)


def test_selected_states_are_the_nearest_haplotypes_of_other_lines():
    bits = np.random.default_rng(1).random((40, 300)) < 0.5
    haplotypes = np.tile(np.arange(40, dtype=np.uint8), (300, 1))  # Each allele identifies its haplotype.
    words, states = _pack_words(bits), np.empty((300, 8), np.uint8)
    select_states(haplotypes, words.T.copy(), np.arange(40) == 0, words[0], _pack_words(np.ones(300, bool)), 1, states)
    for start in range(0, 300, 64):
        mismatches = (bits != bits[0])[:, max(start - 64, 0) : start + 128].sum(axis=1)
        assert len(set(states[start]) - {0}) == 8
        np.testing.assert_array_equal(np.sort(mismatches[states[start]]), np.sort(mismatches[1:])[:8])
