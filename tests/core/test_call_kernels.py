"""The compiled readers of large panels give exactly the values of the NumPy readers."""

import numpy as np
import pandas as pd
import pytest

from gpviz.core.genotypes import Genotypes


def read_panel(ploidy):
    calls = np.random.default_rng(0).integers(-1, ploidy + 1, (75, 40))
    calls[:, :2] = -1, 1
    genotypes = Genotypes.from_array(calls, pd.RangeIndex(75), pd.RangeIndex(40), ploidy=ploidy)
    arrays = []
    for view in (genotypes, genotypes.take_subset(lines=np.arange(1, 75, 2), markers=np.arange(30))):
        arrays += [view.read_calls(slice(None, None, 3)), *vars(view.stats).values()]
        for scale in ("dosage", "centred", "unit"):
            arrays += [view.block(np.array([9, 0, 1, 4]), scale=scale, dtype=dtype) for dtype in ("f4", "f8")]
    return arrays


@pytest.mark.parametrize("ploidy", [1, 2, 4])
def test_kernels_match_numpy(monkeypatch, ploidy):
    expected_arrays = read_panel(ploidy)
    monkeypatch.setattr("gpviz.core.genotypes._MIN_KERNEL_CALLS", 0)
    for actual, expected in zip(read_panel(ploidy), expected_arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
