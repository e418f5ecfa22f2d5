"""The summary tables of a design study, computed from its per-fit table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.genotypes import Genotypes
from gpviz.models.qtl import QTL_WINDOW_HALF_WIDTH
from gpviz.models.registry import MODELS
from gpviz.sampling.registry import get_method_abbreviation
from gpviz.validation.ability import to_fisher_z
from gpviz.validation.dunnett import compute_dunnett_p

SCORING_LABELS = {"common": "Common test set", "leftover": "Each set's leftovers"}


class DesignLabel(NamedTuple):
    """The identity of one fit of a design study. `realization` counts from 1."""

    scoring: str
    trait: str
    method: str
    size: int
    model: str
    realization: int


def get_model_label(name: str) -> str:
    """Return the label of the model `name`, or `name` itself if it is no longer registered."""
    return MODELS[name].label if name in MODELS.names else name


def summarize_realizations(table: pd.DataFrame, by: list[str], column: str = "ability") -> pd.DataFrame:
    """Average the correlations in `column` over realizations on Fisher's z scale, for each combination of `by`.

    Rows of the same realization, such as those of several traits, are averaged first. The result also has `se`, the
    10th and 90th percentiles `low` and `high`, and the counts `realizations` and `undefined`.
    """
    z = table.assign(z=to_fisher_z(table[column])).groupby([*by, "realization"], sort=False, observed=True)["z"].mean()
    grouped = z.groupby(by, sort=False, observed=True)
    mean = np.tanh(grouped.mean())
    columns = {
        column: mean,
        "se": grouped.sem() * (1 - mean**2),
        "low": np.tanh(grouped.quantile(0.1)),
        "high": np.tanh(grouped.quantile(0.9)),
        "realizations": grouped.size(),
        "undefined": grouped.size() - grouped.count(),
    }
    return pd.DataFrame(columns).reset_index()


def _format_correlation(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.3f}"


def pivot_by_method(means: pd.DataFrame, index_columns: list[str]) -> pd.DataFrame:
    """Format `means` as text, with a column for each method and one for their mean standard error."""
    has_undefined = (means["undefined"] > 0) & means["ability"].notna()
    undefined_marks = np.where(has_undefined, " (" + means["undefined"].astype(str) + "†)", "")
    entries = means.assign(
        scoring=means["scoring"].map(SCORING_LABELS),
        model=means["model"].map(get_model_label),
        method=means["method"].map(get_method_abbreviation),
        text=means["ability"].map(_format_correlation) + undefined_marks,
    )
    mean_errors = entries.groupby(index_columns, sort=False, observed=True)["se"].mean()
    table = entries.pivot(index=index_columns, columns="method", values="text")
    table = table.reindex(mean_errors.index)[entries["method"].unique()]
    table.insert(table.shape[1], "SE", mean_errors.map(_format_correlation), allow_duplicates=True)
    return table.rename_axis(index=[name.capitalize() for name in index_columns], columns=None)


def interpolate_random_size(ability: float, random_abilities: pd.Series) -> float:
    """Return the size at which random sets reach `ability`; NaN outside the range of `random_abilities`.

    `random_abilities` is their mean ability, indexed by size. The interpolation is linear in log size.
    """
    curve = random_abilities.dropna().sort_index().cummax()
    if len(curve) < 2:
        return np.nan
    return float(np.exp(np.interp(ability, curve, np.log(curve.index), left=np.nan, right=np.nan)))


def compare_with_random(table: pd.DataFrame) -> pd.DataFrame:
    """Build `DesignStudy.savings` from the per-fit `table`."""
    by = ["scoring", "model", "method", "size"]
    table = table.assign(z=to_fisher_z(table["ability"]))
    means = summarize_realizations(table, by)[[*by, "ability", "se"]]

    pair_keys = ["scoring", "model", "size", "trait", "realization"]
    paired = table.merge(table.loc[table["method"] == "r", [*pair_keys, "z"]], on=pair_keys, suffixes=("", "_random"))
    differences = paired.assign(z=paired["z"] - paired["z_random"]).groupby([*by, "realization"])["z"].mean()
    tests = means.join(differences.groupby(by).agg(["mean", "sem", "count"]), on=by).fillna({"count": 0})
    comparison_counts = (means["method"] != "r").groupby([means[name] for name in pair_keys[:3]]).transform("sum")
    t = tests["mean"] / tests["sem"].clip(lower=1e-6)

    random_means = means[means["method"] == "r"].groupby(["scoring", "model"])
    random_curves = {key: rows.set_index("size")["ability"] for key, rows in random_means}
    gains, random_sizes, no_curve = [], [], pd.Series(dtype=float)
    for scoring, model, size, ability in means[["scoring", "model", "size", "ability"]].itertuples(index=False):
        curve = random_curves.get((scoring, model), no_curve)
        gains.append(ability - curve.get(size, np.nan))
        random_sizes.append(interpolate_random_size(ability, curve))
    return means.assign(
        gain=gains,
        gain_se=tests["sem"] * (1 - means["ability"] ** 2),
        p=list(map(compute_dunnett_p, t, tests["count"] - 1, comparison_counts, strict=True)),
        random_lines=random_sizes,
    )


def count_qtl_detections(peaks_by_scan: Mapping[DesignLabel, Sequence[str]], genotypes: Genotypes) -> pd.DataFrame:
    """Build `DesignStudy.qtl` from the peak markers that the scan of each training set found."""
    by = ["scoring", "trait", "method", "size"]
    peaks = pd.DataFrame(
        [(*label, marker) for label, markers in peaks_by_scan.items() for marker in markers],
        columns=[*DesignLabel._fields, "peak"],
    )
    lead_markers = {trait: _assign_lead_markers(rows, genotypes) for trait, rows in peaks.groupby("trait")["peak"]}
    peaks["marker"] = [lead_markers[trait][peak] for trait, peak in zip(peaks["trait"], peaks["peak"], strict=True)]
    counts = peaks.groupby([*by, "marker"], sort=False)["realization"].nunique().rename("detected").reset_index()
    positions = genotypes.markers[["chromosome", "position"]].reindex(counts["marker"]).reset_index(drop=True)
    counts = pd.concat([counts[[*by, "marker"]], positions, counts["detected"]], axis=1)
    scan_counts = pd.DataFrame(list(peaks_by_scan)).groupby(by).size()
    counts["realizations"] = scan_counts.reindex(pd.MultiIndex.from_frame(counts[by])).to_numpy()
    return counts.assign(share=counts["detected"] / counts["realizations"])


def _assign_lead_markers(peaks: pd.Series, genotypes: Genotypes) -> dict[str, str]:
    """Map each of `peaks` to the most frequent peak within the QTL window around it."""
    markers = genotypes.markers.loc[peaks.value_counts().index]
    lead_markers: dict[str, str] = {}
    for marker, chromosome, position in markers[["chromosome", "position"]].itertuples():
        if marker not in lead_markers:
            is_near = (markers["position"] - position).abs() <= QTL_WINDOW_HALF_WIDTH[genotypes.map_unit]
            is_near &= markers["chromosome"] == chromosome
            members = markers.index[is_near] if pd.notna(chromosome) else [marker]
            lead_markers = dict.fromkeys(members, marker) | lead_markers
    return lead_markers
