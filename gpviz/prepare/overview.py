"""`gpviz.inspect`: the contents and quality statistics of a dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.provenance import record_provenance
from gpviz.core.receipt import Receipt
from gpviz.core.result import Result
from gpviz.messages import OptionFormatter, format_count, format_keyword
from gpviz.prepare.quality import compute_line_quality

_BIN_COUNT = 25
_WINDOW_COUNT = 80  # On the longest chromosome.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Overview(Result):
    """The receipt of a dataset, with quality statistics for its markers and lines.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per marker.

        - `marker`: the marker name
        - `chromosome`: its chromosome, missing if it is unplaced
        - `position`: its position, in `map_unit`
        - `maf`: its minor allele frequency
        - `missing`: the fraction of lines without a call
    lines : pandas.DataFrame
        One row per line, with `line`, the `missing` and `heterozygous` fractions of its calls, `phenotyped` and, if
        groups were supplied, `group`.
    receipt : Receipt
        What was read, how it was interpreted, and which lines and markers were dropped.
    ploidy : int
        The number of allele copies at each locus.
    map_unit : str
        The unit of the positions: "bp" or "cM".
    traits : tuple of str
        The trait names.
    environments : tuple of str
        The environment names.

    Examples
    --------
    >>> overview = gpviz.inspect(gpviz.example("wheat"))
    >>> overview.traits
    ('Heading date', 'Grain yield')
    """

    lines: pd.DataFrame
    receipt: Receipt
    ploidy: int
    map_unit: str
    traits: tuple[str, ...]
    environments: tuple[str, ...]

    def summary(self) -> str:
        lines = _format_kept_count(self.receipt.lines_kept, self.receipt.lines_read)
        markers = _format_kept_count(len(self.table), self.receipt.markers_read)
        text = f"Kept {lines} lines and {markers} markers; {self.lines['phenotyped'].sum():,} lines have phenotypes."
        if warning_count := sum(note.is_warning for note in self.receipt.notes):
            text += f" {format_count(warning_count, 'warning needs', 'warnings need')} your attention."
        return text

    def as_dict(self, format_option: OptionFormatter = format_keyword) -> dict[str, Any]:
        """Return the counts and the receipt as JSON-compatible values, with options spelled by `format_option`."""
        receipt = self.receipt
        group_sizes = self.lines["group"].value_counts(sort=False) if "group" in self.lines else {}
        notes = [
            {
                "code": note.code,
                "topic": note.topic,
                "text": note.format_text(format_option),
                "warning": note.is_warning,
            }
            for note in receipt.notes
        ]
        return {
            "name": self.data_label,
            "lines": len(self.lines),
            "markers": len(self.table),
            "ploidy": int(self.ploidy),
            "phenotyped": int(self.lines["phenotyped"].sum()),
            "dropped": {str(reason): count for reason, count in receipt.dropped_markers.items()},
            "dropped_lines": {str(reason): list(line_ids) for reason, line_ids in receipt.dropped_lines.items()},
            "lines_read": int(receipt.lines_read),
            "markers_read": int(receipt.markers_read),
            "missing": float(self.table["missing"].mean()),
            "chromosomes": list(self.table["chromosome"].dropna().unique()),
            "unplaced": int(self.table["chromosome"].isna().sum()),
            "traits": list(self.traits),
            "environments": list(self.environments),
            "groups": {name: int(size) for name, size in group_sizes.items()},
            "notes": notes,
        }

    def compute_maf_histogram(self) -> pd.DataFrame:
        """Count the `markers` in each MAF bin, whose edges are `low` and `high`."""
        return _compute_histogram(self.table["maf"], np.linspace(0, 0.5, _BIN_COUNT + 1))

    def compute_missing_histogram(self) -> pd.DataFrame:
        """Count the `markers` in each bin of the missing rate. The bin width is an integer number of lines."""
        n_lines = len(self.lines)
        upper_count = max(round(n_lines * self.table["missing"].max()), n_lines // 20) + 1
        bin_width = -(-upper_count // _BIN_COUNT)
        return _compute_histogram(self.table["missing"], np.arange(0, upper_count + bin_width, bin_width) / n_lines)

    def compute_marker_density(self) -> pd.DataFrame:
        """Count the `markers` in equal windows (`chromosome`, `start`, `end`), omitting empty windows."""
        placed_markers = self.table.dropna(subset="chromosome")
        position = placed_markers["position"].clip(lower=0)
        width = float(f"{max(position.max(), 1) / _WINDOW_COUNT:.1g}") if len(placed_markers) else 1.0
        counts = placed_markers.groupby(["chromosome", (position // width).rename("start")], observed=True).size()
        table = counts.reset_index(name="markers")
        return table.assign(start=table["start"] * width, end=(table["start"] + 1) * width)


def _format_kept_count(kept_count: int, read_count: int) -> str:
    return f"all {read_count:,}" if kept_count == read_count else f"{kept_count:,} of {read_count:,}"


def _compute_histogram(values: pd.Series, edges: FloatArray) -> pd.DataFrame:
    counts = np.histogram(values.round(9), edges.round(9))[0]
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "markers": counts})


@record_provenance
def inspect(data: Dataset) -> Overview:
    """Report what was read and dropped, with quality statistics for each marker and line.

    Parameters
    ----------
    data : Dataset
        The dataset to describe.

    Returns
    -------
    Overview
        The receipt, each marker's MAF and missing rate, and each line's missing rate and heterozygosity.

    Examples
    --------
    >>> print(gpviz.inspect(gpviz.example("wheat")).summary())
    Kept all 149 lines and all 3,800 markers; 149 lines have phenotypes.
    """
    genotypes = data.genotypes
    markers = genotypes.markers[["chromosome", "position"]].assign(maf=genotypes.maf, missing=genotypes.missing_rate)
    return Overview(
        table=markers.reset_index(),
        lines=compute_line_quality(genotypes).join(data.lines).reset_index(),
        receipt=data.receipt,
        ploidy=data.ploidy,
        map_unit=genotypes.map_unit,
        traits=tuple(data.traits),
        environments=tuple(data.environments()),
    )
