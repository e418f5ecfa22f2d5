"""The cost models of the prediction models."""

import math
from numbers import Real

from gpviz.models.base import Model
from gpviz.runtime import costs
lazy from gpviz.mixed.fit import CHOLESKY_THRESHOLD
lazy from gpviz.models.bayes import BayesA
lazy from gpviz.models.cell_baselines import CellBaseline
lazy from gpviz.models.dominance import DominanceGBLUP
lazy from gpviz.models.forest import Forest
lazy from gpviz.models.gblup import GBLUP
lazy from gpviz.models.multi_trait import MultiTraitGBLUP
lazy from gpviz.models.qtl import QTL
lazy from gpviz.models.rkhs import GCV_BANDWIDTHS, RKHS
lazy from gpviz.models.weighted import Q_VALUE_THRESHOLDS, SelectedGBLUP, WeightedGBLUP

_MAX_SHARED_SETS = 200
_DOMINANCE_FIT_EQUIVALENTS = 8  # single-kernel fits
_FACTOR_ANALYTIC_FITS = 20  # single-trait fits that take as long as one with its rank selection
_REML_BANDWIDTH_EVALUATIONS = 8
_USED_THRESHOLD_FRACTION = 0.7  # the other q-value thresholds add no feature and are skipped


def estimate_fit_seconds(
    model: Model, n_train: int, n_features: int, n_sets: int = 1, *, is_stacked: bool = False
) -> float:
    """Estimate the single-core seconds to fit `model` to a batch of `n_sets` training sets of `n_train` lines.

    `is_stacked` means that the records come from several environments, which excludes the faster REML solvers.
    """
    seconds = _estimate_batch_seconds(model, n_train, n_features, n_sets)
    return max(seconds, n_sets * costs.estimate_reml_seconds(n_train, n_features)) if is_stacked else seconds


def choose_batch_size(model: Model, n_train: int, n_features: int, n_sets: int, *, is_stacked: bool = False) -> int:
    """Return the maximum number of folds in a batch: `n_sets` if sharing work halves it, or else the model's own."""
    batch_size = model.get_batch_size(n_train)
    if batch_size >= (shared_size := min(n_sets, _MAX_SHARED_SETS)):
        return batch_size
    separate_seconds, shared_seconds = (
        estimate_fit_seconds(model, n_train, n_features, size, is_stacked=is_stacked) / size
        for size in (batch_size, shared_size)
    )
    return shared_size if 2 * shared_seconds < separate_seconds else batch_size


def _estimate_batch_seconds(model: Model, n_train: int, n_features: int, n_sets: int) -> float:
    value_count = n_train * n_features
    match model:
        case GBLUP():
            shared_seconds = [costs.estimate_shared_reml_seconds(n_train * 5 // 4, [n_train] * n_sets)]
            if n_train > CHOLESKY_THRESHOLD:
                shared_seconds.append(costs.estimate_shared_cholesky_seconds(n_train * 5 // 4, [n_train] * n_sets))
            return min(n_sets * _estimate_kernel_fit_seconds(n_train, n_features), *shared_seconds)
        case DominanceGBLUP():
            return n_sets * _DOMINANCE_FIT_EQUIVALENTS * costs.estimate_reml_seconds(n_train, n_train)
        case MultiTraitGBLUP():
            return n_sets * _FACTOR_ANALYTIC_FITS * _estimate_kernel_fit_seconds(min(2 * n_train, 1000) + n_train // 3)
        case CellBaseline():
            return n_sets * 3 * _estimate_batch_seconds(model.model, n_train, n_features, 1)
        case RKHS():
            return n_sets * (_estimate_tuning_seconds(model, n_train) + _estimate_kernel_fit_seconds(n_train))
        case WeightedGBLUP() | SelectedGBLUP():
            return n_sets * _estimate_screened_fit_seconds(model, n_train, n_features)
        case BayesA():
            chain_count, burn_in, min_sweeps, max_sweeps = model.build_schedule()
            sweep_count = n_sets * chain_count * (burn_in + min(2 * min_sweeps, max_sweeps))
            sweep_seconds = costs.GIBBS_SWEEP.estimate_seconds((1.25 * n_train + 150) * n_features)
            return costs.KERNEL_COMPILATION.estimate_seconds() + sweep_count * sweep_seconds
        case Forest(trees=Real(), feature_share=Real()):  # other values are rejected when the model is fitted
            tree_seconds = costs.REGRESSION_TREE.estimate_seconds(model.feature_share * n_train * (n_features + 300))
            return costs.KERNEL_COMPILATION.estimate_seconds() + n_sets * model.trees * tree_seconds
        case QTL():
            return n_sets * (
                costs.LOCO_DECOMPOSITIONS.estimate_seconds(n_train)
                + 4 * costs.GENOTYPE_PASS.estimate_seconds(value_count)
                + 6 * costs.MATRIX_PRODUCT.estimate_seconds(value_count * n_train)
            )
    return n_sets * costs.EXTERNAL_FIT.estimate_seconds(value_count)


def _estimate_kernel_fit_seconds(n_train: int, rank: float = math.inf) -> float:
    return costs.estimate_reml_seconds(n_train, rank, use_cholesky=n_train > CHOLESKY_THRESHOLD)


def _estimate_tuning_seconds(model: Model, n_train: int) -> float:
    """Estimate the seconds to choose one RKHS bandwidth; 0 for another model or a fixed bandwidth."""
    if not isinstance(model, RKHS) or model.bandwidth:
        return 0.0
    evaluation_count = len(GCV_BANDWIDTHS) if model.tuning == "gcv" else _REML_BANDWIDTH_EVALUATIONS
    return evaluation_count * costs.KERNEL_SCORE.estimate_seconds(n_train)


def _estimate_screened_fit_seconds(model: WeightedGBLUP | SelectedGBLUP, n_train: int, n_features: int) -> float:
    """Estimate the seconds of the single-feature tests, the threshold search if any, and the final kernel fit."""
    seconds = n_features * costs.FEATURE_TEST.estimate_seconds(n_train)
    seconds += _estimate_batch_seconds(model.kernel_model, n_train, n_train, 1)
    if isinstance(model, SelectedGBLUP):
        trial_seconds = costs.KERNEL_SCORE.estimate_seconds(n_train) + _estimate_tuning_seconds(
            model.kernel_model, n_train
        )
        seconds += _USED_THRESHOLD_FRACTION * len(Q_VALUE_THRESHOLDS) * trial_seconds
    return seconds
