"""Kernels compiled with numba. Import them lazily, since importing numba is slow."""
