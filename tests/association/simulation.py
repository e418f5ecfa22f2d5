"""A simulated dataset with known QTL."""

import numpy as np

from tests.support import build_dataset, simulate_panel


def simulate_qtl_dataset(n_lines=160, chromosomes=3):
    """Simulate `y` with large QTL at m51 and m451 and a polygenic background, and `noise` with no genetic variance."""
    dosages = simulate_panel(n_lines, 600).genotypes.to_frame().to_numpy(dtype=float)
    rng, Z = np.random.default_rng(0), (dosages - dosages.mean(axis=0)) / dosages.std(axis=0)
    y = Z[:, 50] - 0.8 * Z[:, 450] + Z @ rng.normal(0, 0.02, 600) + rng.normal(0, 0.7, n_lines)
    return build_dataset(dosages, traits={"y": y, "noise": rng.normal(size=n_lines)}, chromosomes=chromosomes)
