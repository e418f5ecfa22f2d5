"""Convergence diagnostics for Markov chains, on draws of shape (sweeps, chains, quantities)."""

import numpy as np

from gpviz.core.arrays import FloatArray


def _split_chains(draws: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the half-chains of `draws`, their mean within-chain variance, and the estimated posterior variance."""
    length = len(draws) // 2
    half_chains = np.concatenate([draws[:length], draws[-length:]], axis=1)
    within_variance = half_chains.var(axis=0, ddof=1).mean(axis=0) + 1e-300
    between_variance = half_chains.mean(axis=0).var(axis=0, ddof=1)
    return half_chains, within_variance, within_variance * (length - 1) / length + between_variance


def compute_r_hat(draws: FloatArray) -> FloatArray:
    """Compute Gelman and Rubin's split R-hat for each quantity. It approaches 1 as the chains converge."""
    _, within_variance, posterior_variance = _split_chains(draws)
    return np.sqrt(posterior_variance / within_variance)


def compute_effective_sample_size(draws: FloatArray) -> FloatArray:
    """Compute the effective sample size of each quantity, with Geyer's initial monotone sequence estimator."""
    half_chains, within_variance, posterior_variance = _split_chains(draws)
    length, n_chains = half_chains.shape[:2]
    power_spectrum = np.abs(np.fft.rfft(half_chains - half_chains.mean(axis=0), 2 * length, axis=0)) ** 2
    autocovariance = np.fft.irfft(power_spectrum.mean(axis=1), axis=0)[: length - length % 2] / (length - 1)
    autocorrelation = 1 - (within_variance - autocovariance) / posterior_variance
    pair_sums = np.minimum.accumulate(np.maximum(autocorrelation[::2] + autocorrelation[1::2], 0), axis=0)
    return length * n_chains / np.maximum(2 * pair_sums.sum(axis=0) - 1, 0.5)
