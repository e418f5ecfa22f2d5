"""The random effect of groups in the optimized design."""

import numpy as np
import pytest

import gpviz
from gpviz.sampling.best import Best, compute_design_kernel
from gpviz.sampling.pool import Pool
from tests.support import build_dataset

GROUP_CODES = np.arange(40) % 8
DATA = build_dataset(np.random.default_rng(0).integers(0, 3, (40, 60)), groups=[f"F{code}" for code in GROUP_CODES])


@pytest.mark.parametrize("group_effect", ["genetic", "environment", "none"])
def test_greedy_order_matches_dense_search(group_effect):
    kernel, group_covariance = compute_design_kernel(DATA.genotypes, "vanraden"), GROUP_CODES[:, None] == GROUP_CODES
    contrasts = (np.eye(40) - 1 / 40) @ (kernel + group_covariance * (group_effect == "genetic"))
    covariance = kernel + group_covariance * (group_effect != "none") + 100 + np.eye(40)

    def compute_explained_variance(lines):
        return np.trace(contrasts[:, lines] @ np.linalg.solve(covariance[np.ix_(lines, lines)], contrasts[:, lines].T))

    expected = []
    for _ in range(6):
        gains = [-1 if line in expected else compute_explained_variance([*expected, line]) for line in range(40)]
        expected.append(np.argmax(gains))
    pool = Pool.from_dataset(DATA.override_settings(group_effect=group_effect))
    assert Best(6, h2=0.5, sweeps=0).pick_lines(pool).tolist() == expected


def test_genetic_group_effect_makes_design_cover_every_group():
    result = gpviz.design(DATA.override_settings(group_effect="genetic"), 8)
    assert DATA.groups[result.lines].nunique() == 8
