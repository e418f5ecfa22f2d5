"""Inference and validation of the unit of marker positions."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.errors import InputError
from gpviz.io.questions import Question, ask_question
from gpviz.messages import Option

BASES_PER_UNIT = {"kb": 1e3, "Mb": 1e6}
MAX_CHROMOSOME_CM = 1000

_MAX_GENOME_CM = 10_000
_MAX_CHROMOSOME_KB = 1_500_000
_MAX_CHROMOSOMES = 150
_SCAFFOLD_NAME = re.compile(r"scaf|contig|ctg|tig[0-9]", re.IGNORECASE)
_MAX_POSITIONS = {"bp": 1e11, "cM": 1e5}


def validate_max_position(max_position: float, unit: str, file_name: str) -> None:
    """Raise `position_out_of_range` if `max_position`, in `unit`, exceeds the length of any chromosome."""
    if max_position * BASES_PER_UNIT.get(unit, 1) > _MAX_POSITIONS["cM" if unit == "cM" else "bp"]:
        raise InputError(
            "position_out_of_range",
            t"The positions in '{file_name}' reach {max_position:,.0f}, which is too large for {unit}. "
            t"Correct them, or set their unit with {Option('map_unit')}.",
        )


def infer_unit(
    chromosomes: np.ndarray, positions: FloatArray, marker_names: Sequence[str], file_name: str
) -> tuple[str, str]:
    """Return the unit of `positions` and, unless it is bp, the evidence. Ask if several units are possible."""
    rows = np.flatnonzero((positions > 0) & pd.notna(chromosomes))
    if not rows.size:
        return "bp", ""
    max_position, marker_count = positions[rows].max(), rows.size
    rows = rows[:: marker_count // 200 + 1]
    sample = positions[rows]
    if max_position > _MAX_CHROMOSOME_KB and not (sample % 1).any():
        return "bp", ""
    name_positions = np.array(
        [float(max(re.findall("[0-9]+", marker_names[row]), key=len, default=0)) for row in rows.tolist()]
    )
    for unit, bases in {"bp": 1, **BASES_PER_UNIT}.items():  # Names such as S1_2034567 contain the position.
        is_match = (np.abs(sample * bases - name_positions) <= 0.51 * bases) & (name_positions > max(1e4, bases))
        if np.mean(is_match) > 0.5:
            return unit, "" if unit == "bp" else "the marker names"
    table = pd.DataFrame({"chromosome": chromosomes, "position": positions}).dropna().sort_values("position")
    grouped, is_integral = table.groupby("chromosome")["position"], not (sample % 1).any()
    is_fragmented = grouped.ngroups > _MAX_CHROMOSOMES or all(
        _SCAFFOLD_NAME.search(str(label)) for label in chromosomes[rows]
    )
    if is_integral and is_fragmented:  # Scaffolds are short even in bp.
        return "bp", ""
    if max_position < MAX_CHROMOSOME_CM and _has_recombination_bins(grouped.diff().dropna().to_numpy(), sample):
        return "cM", "markers that share recombination bins"
    units = ["Mb", "cM"] if max_position < MAX_CHROMOSOME_CM else ["bp", "kb"]
    if MAX_CHROMOSOME_CM <= max_position < _MAX_GENOME_CM:  # Positions in cM may be cumulative.
        units.append("cM")
    evidence = t"The positions in '{file_name}', such as {sample[-1]:.10g}, have no unit."
    ask_question(Question("map_unit", units, evidence, code="ambiguous_map_unit", units=units))
    return units[0], ""


def _has_recombination_bins(gaps: FloatArray, sample: FloatArray) -> bool:
    """Return True if many markers share a position although short gaps are rare, which no physical map allows."""
    if not gaps.any():
        return False
    resolution = next((10.0**-digits for digits in range(6) if np.allclose(sample, sample.round(digits), 0, 1e-9)), 0)
    positive_gaps = gaps[gaps > 0]
    short_count = np.count_nonzero(positive_gaps <= 0.1 * positive_gaps.mean())
    expected_count = len(positive_gaps) * (np.exp(-resolution / positive_gaps.mean()) - np.exp(-0.1))
    return bool(np.mean(gaps == 0) >= 0.1 and expected_count >= 10 and short_count < expected_count / 3)
