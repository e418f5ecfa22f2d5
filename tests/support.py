"""Small simulated panels for tests that need no population genetics."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from gpviz.core.dataset import Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import Phenotypes
from gpviz.core.receipt import Receipt
from gpviz.errors import InputError


def build_dataset(dosages, *, traits=None, groups=None, chromosomes=1, ploidy=2):
    """Build a dataset from lines x markers `dosages`, in their order. `chromosomes=0` omits the map."""
    n_lines, n_markers = dosages.shape
    lines = [f"L{i + 1}" for i in range(n_lines)]
    markers = pd.DataFrame(index=[f"m{j + 1}" for j in range(n_markers)])
    if chromosomes:
        markers["chromosome"] = [str(1 + j * chromosomes // n_markers) for j in range(n_markers)]
        markers["position"] = 10_000.0 * (1 + np.arange(n_markers))
    return Dataset(
        genotypes=Genotypes.from_array(dosages, lines, markers, ploidy=ploidy),
        receipt=Receipt(n_lines, n_markers),
        phenotypes=None if traits is None else Phenotypes.from_lines(pd.DataFrame(traits, index=lines)),
        user_groups=None if groups is None else pd.Series(list(groups), index=lines),
        name="Test panel",
        is_simulated=True,
    )


def simulate_panel(n_lines=60, n_markers=200, *, chromosomes=2, groups=0, missing=0.0, inbred=False, h2=0.6, seed=0):
    """Simulate markers in LD with their neighbours, an additive trait `y` and a non-heritable trait `noise`."""
    rng = np.random.default_rng(seed)
    group_codes = np.arange(n_lines) % max(groups, 1)
    frequency = np.clip(rng.uniform(0.15, 0.85, n_markers) + rng.normal(0, 0.2, (max(groups, 1), n_markers)), 0.1, 0.9)
    uniform_draws = rng.random((2, n_lines, n_markers))
    for j in range(1, n_markers):
        uniform_draws[:, :, j] = np.where(
            rng.random((2, n_lines)) < 0.7, uniform_draws[:, :, j - 1], uniform_draws[:, :, j]
        )
    haplotypes = uniform_draws < frequency[group_codes]
    dosages = 2.0 * haplotypes[0] if inbred else haplotypes.sum(axis=0).astype(float)
    genetic = dosages @ rng.normal(size=n_markers)
    genetic = (genetic - genetic.mean()) / genetic.std()
    traits = {"y": 10 + genetic * h2**0.5 + rng.normal(0, (1 - h2) ** 0.5, n_lines), "noise": rng.normal(size=n_lines)}
    dosages[rng.random((n_lines, n_markers)) < missing] = np.nan
    labels = [f"G{g + 1}" for g in group_codes] if groups else None
    return build_dataset(dosages, traits=traits, groups=labels, chromosomes=chromosomes)


@contextmanager
def raises_code(code, error_type=InputError, /, **fields):
    """Assert that the block raises `error_type` with this `code`, and with these values among its `fields`."""
    with pytest.raises(error_type) as exc_info:
        yield exc_info
    assert exc_info.value.code == code, exc_info.value
    assert {name: exc_info.value.fields.get(name) for name in fields} == fields, exc_info.value
