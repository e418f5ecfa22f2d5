import numpy as np
import pytest
from numba import njit
from scipy import signal, stats

from gpviz.models.gibbs_diagnostics import compute_effective_sample_size, compute_r_hat
from gpviz.models.native import simd


@njit
def draw_samples(states, shape, count):
    values, gammas = np.empty((3, count, 8), dtype=np.float32), np.empty(count)
    for i in range(count):
        uniform = simd.draw_uniform(states, (0, 0))
        simd.store(values, (0, i), uniform)
        simd.store(values, (1, i), simd.log(uniform * uniform * 1000))
        simd.store(values, (2, i), simd.draw_normal(states, 0))
        gammas[i] = simd.draw_gamma(shape, states, 0)
    return values, gammas


def create_states():
    return simd.create_rng_state(np.random.SeedSequence(0))[None]


@pytest.mark.parametrize("shape", [0.2, 1.1, 5000.0])
def test_draws_follow_their_distributions(shape):
    (uniform, logs, normal), gammas = draw_samples(create_states(), shape, 20_000)
    assert 0 < uniform.min() < uniform.max() < 1
    np.testing.assert_allclose(logs, np.log(1000 * uniform.astype(float) ** 2), atol=5e-7, rtol=5e-7)
    for sample, distribution in ((uniform, stats.uniform), (normal, stats.norm), (gammas, stats.gamma(shape))):
        assert stats.kstest(sample.ravel(), distribution.cdf).pvalue > 0.001
    joint_draws = np.hstack([uniform[1:], normal[1:], normal[:-1]])
    assert np.abs(np.corrcoef(joint_draws.T) - np.eye(24)).max() < 0.03


def test_each_lane_implements_xoshiro128_plus():
    words, expected = [int(word) for word in create_states()[0, :, 3]], []
    for _ in range(2):
        expected.append(((words[0] + words[3]) % 2**32 >> 8 | 1) / 2**24)
        shifted = (words[1] << 9) % 2**32
        words[2] ^= words[0]
        words[3] ^= words[1]
        words[1] ^= words[2]
        words[0] ^= words[3]
        words[2] ^= shifted
        words[3] = (words[3] << 11) % 2**32 | words[3] >> 21
    draw_from_lane = njit(lambda states: simd.extract_lane(simd.draw_uniform(states, (0, 0)), 3))
    states = create_states()
    assert [draw_from_lane(states), draw_from_lane(states)] == expected
    assert states[0, :, 3].tolist() == words


@pytest.mark.parametrize("phi", [0, 0.5, 0.9])
def test_effective_sample_size_of_an_ar1_process(phi):
    chains = signal.lfilter([1], [1, -phi], np.random.default_rng(0).normal(size=(10_000, 2, 10)), axis=0)
    assert compute_effective_sample_size(chains).mean() == pytest.approx(20_000 * (1 - phi) / (1 + phi), rel=0.08)
    assert compute_r_hat(chains).max() < 1.01


def test_r_hat_detects_shifted_and_drifting_chains():
    noise = np.random.default_rng(0).normal(size=(1000, 2, 1))
    shifted_chains = noise + np.array([0, 1])[:, None]
    assert compute_r_hat(shifted_chains)[0] == pytest.approx(np.sqrt(1 + 1 / 3), abs=0.03)
    assert compute_r_hat(noise[:, :1] + np.linspace(0, 2, 1000)[:, None, None])[0] > 1.1
    assert compute_effective_sample_size(shifted_chains)[0] < 20
