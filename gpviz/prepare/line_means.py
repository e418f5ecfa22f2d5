"""One value for each genotyped line, from stage-1 values that may belong to several cohorts or have covariates."""

import numpy as np
import pandas as pd
lazy from scipy.linalg import block_diag

from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.kernels.storage import subset_dense_kernel
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.prepare.line_estimates import LineEstimates
from gpviz.runtime.cache import cached


def compute_line_means(genotypes: Genotypes, estimates: LineEstimates) -> pd.Series:
    """Return each line's value net of the cohorts and covariates, indexed by `genotypes.line_ids`; NaN if absent."""
    table = estimates.table[estimates.table["line"].isin(genotypes.line_ids)]
    if table["cohort"].nunique() > 1 or (len(table) > 1 and estimates.covariates.shape[1]):
        return _compute_adjusted_means(genotypes, estimates).reindex(genotypes.line_ids)
    return table.set_index("line")["value"].reindex(genotypes.line_ids)


@cached
def _compute_adjusted_means(genotypes: Genotypes, estimates: LineEstimates) -> pd.Series:
    """Subtract the fixed effects that GBLUP estimates. Lines without genotypes that link cohorts count as unrelated."""
    lines = estimates.table["line"]
    genotyped_indices = np.flatnonzero(genotypes.line_ids.isin(lines))
    check_ids = pd.Index(lines[lines.duplicated() & ~lines.isin(genotypes.line_ids)].unique())
    line_ids = genotypes.line_ids[genotyped_indices].append(check_ids)
    kinship = subset_dense_kernel(compute_compact_kinship(genotypes), genotyped_indices)
    kernel = block_diag(kinship, kinship.diagonal().mean() * np.eye(len(check_ids)))
    records = estimates.build_records(line_ids)
    design, weights = records.build_design_matrix(), records.get_weights()
    if records.unusable_reason:  # no variance can be estimated, so the estimates are those of least squares
        fixed_values = design @ np.linalg.lstsq(design, records.y)[0]
    else:
        fixed_values = design @ fit_reml(MixedModel.from_kernel(records, kernel)).fixed_effects
    totals = np.bincount(records.line, weights * (records.y - fixed_values + fixed_values.mean()))
    return pd.Series(totals / np.bincount(records.line, weights), line_ids)
