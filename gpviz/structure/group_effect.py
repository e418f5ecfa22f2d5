"""The decision whether a model has a random term for the user's groups, and whether that term is genetic."""

import numpy as np
import pandas as pd
lazy from scipy.special import fdtrc

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import UNGROUPED, Dataset
from gpviz.core.genotypes import Genotypes
from gpviz.core.records import GroupTerm, Records
from gpviz.errors import Unavailable
from gpviz.messages import Option
from gpviz.mixed.design import compute_fixed_basis, project_out
from gpviz.runtime.cache import cached

_MIN_MARKER_SHARE = 0.02  # of the markers' variance that lies between groups; for half-sib families it is 0.25
_MIN_MARKER_F_RATIO = 2
_MARKER_SAMPLE_SIZE = 1000
_SIGNIFICANCE_LEVEL = 0.01


def encode_groups(groups: pd.Series) -> IntArray:
    """Return a code from 0 for each of `groups`, which is `Dataset.groups`, and -1 for a line without a group."""
    return pd.factorize(groups.where(groups != UNGROUPED))[0]


def resolve_group_term(data: Dataset, records: Records) -> GroupTerm | None:
    """Return the group term that `data.group_effect` specifies for a model of `records`, or None for no term.

    If `data.group_effect` is None, there is no term. Raise `group_effect_required` if the groups then differ in
    phenotype but not in markers, since the data cannot show whether that difference is inherited.
    """
    if (groups := data.groups) is None:
        if data.group_effect in ("genetic", "environment"):
            raise Unavailable(
                "no_user_groups",
                t"{Option('group_effect', data.group_effect)} needs groups. Add a table of groups, or name its column.",
            )
        return None
    codes = encode_groups(groups)
    if data.group_effect == "none" or codes.max() < 1:
        return None
    if data.group_effect is not None:
        return GroupTerm(codes, is_genetic=data.group_effect == "genetic")
    if are_groups_unmarked(data.genotypes, groups) and _compute_group_p_value(codes, records) < _SIGNIFICANCE_LEVEL:
        raise Unavailable(
            "group_effect_required",
            t"The groups differ in phenotype but not in their markers, so the data cannot show whether that "
            t"difference is inherited. Use {Option('group_effect', 'genetic')} if they are families, "
            t"{Option('group_effect', 'environment')} if they are batches, nurseries or trials, or "
            t"{Option('group_effect', 'none')} to ignore them.",
        )
    return None


@cached
def are_groups_unmarked(genotypes: Genotypes, groups: pd.Series) -> bool:
    """Return True if allele frequencies are nearly the same in all `groups`, so that markers cannot carry them."""
    codes = encode_groups(groups)
    is_grouped, group_count = codes >= 0, codes.max() + 1
    if not (1 < group_count < is_grouped.sum() and genotypes.n_markers):
        return False
    step = -(-genotypes.n_markers // _MARKER_SAMPLE_SIZE)
    block = genotypes.block(slice(None, None, step), dtype=np.float32)[is_grouped]
    block -= block.mean(axis=0)
    table = pd.DataFrame(block).groupby(codes[is_grouped])
    sizes, line_count = table.size().to_numpy(), len(block)
    between_squares = float(sizes @ np.square(table.mean().to_numpy()).sum(axis=1))
    between = between_squares / (group_count - 1)
    within = (float(np.square(block).sum()) - between_squares) / (line_count - group_count)
    component = (between - within) * (group_count - 1) / (line_count - sizes @ sizes / line_count)
    return bool(between < _MIN_MARKER_F_RATIO * within or component < _MIN_MARKER_SHARE * (component + within))


def _compute_group_p_value(codes: IntArray, records: Records) -> float:
    """Compute the p-value of the F test for group means, after the fixed effects, on one record of each line."""
    first_rows = np.unique(records.line, return_index=True)[1]
    records = records.select_rows(first_rows[codes[records.line[first_rows]] >= 0])
    if records.unusable_reason:
        return 1.0
    basis = compute_fixed_basis(records.build_design_matrix())
    y = project_out(basis, records.y)
    incidence: FloatArray = GroupTerm(codes, is_genetic=False).build_incidence_matrix()[records.line]
    vectors, singular_values, _ = np.linalg.svd(project_out(basis, incidence), full_matrices=False)
    explained = np.square(y @ vectors[:, singular_values > 1e-6])
    group_df, residual_df = len(explained), len(y) - basis.shape[1] - len(explained)
    if not (group_df and residual_df):
        return 1.0
    residual_variance = max(y @ y - explained.sum(), 1e-12 * (y @ y)) / residual_df
    return float(fdtrc(group_df, residual_df, explained.mean() / residual_variance))
