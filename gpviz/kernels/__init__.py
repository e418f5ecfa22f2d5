"""Kernels: their dense and low-rank storage, and the additive and Gaussian kernels of genotypes."""
