"""A panel that is split into several files, such as one per chromosome, which hold different markers of all lines."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import IntArray
from gpviz.errors import InputError
from gpviz.io.calls import BlockBuffer, Calls, ReadRequest, join_phase_blocks
from gpviz.messages import Option


def read(readers: Sequence[tuple[str, Callable[[ReadRequest], Calls]]], request: ReadRequest) -> Calls:
    """Read each of `readers`, a file's label and its reader, and concatenate the markers."""
    buffer, first_label = BlockBuffer(readers[0][0].strip("'")), readers[0][0]
    parts: list[Calls] = []
    seen_names: set[str] = set()
    phase_blocks = []
    for label, read_part in readers:
        part = read_part(request)
        first = parts[0] if parts else part
        names = set(part.markers.index) - {"", "."}
        if 2 * len(names & seen_names) > len(names):
            raise InputError(
                "multiple_genotype_files",
                t"{label} repeats the markers of another genotype file. Several files must hold different markers of "
                t"the same lines, such as one chromosome each. Add a file of other lines as a second batch.",
            )
        seen_names |= names
        _validate_scales(first, part, first_label, label)
        line_order = _match_lines(first, part, first_label, label)
        buffer.append_block(part.dosages.T[:, line_order])
        phase_blocks.append(None if part.phase is None else part.phase.T[:, line_order])
        parts.append(replace(part, dosages=np.empty(0), phase=None))
    reasons = dict.fromkeys(reason for part in parts for reason in part.drop_masks)
    drop_masks = {
        reason: np.concatenate([part.drop_masks.get(reason, np.zeros(len(part.markers), dtype=bool)) for part in parts])
        for reason in reasons
    }
    notes = dict.fromkeys(
        note for part in parts for note in part.notes if note.code != "map_format" or part is parts[0]
    )
    return replace(
        parts[0],
        description=t"the first of {len(parts)} files with the same lines; {parts[0].description}",
        dosages=buffer.concatenate_blocks().T,
        phase=join_phase_blocks(phase_blocks, [len(part.markers) for part in parts], len(parts[0].line_ids)),
        markers=pd.concat([part.markers for part in parts]),
        map_unit=next((part.map_unit for part in parts if _has_positions(part)), "bp"),
        drop_masks=drop_masks,
        notes=list(notes),
    )


def _has_positions(part: Calls) -> bool:
    return "chromosome" in part.markers and part.markers["chromosome"].notna().any()


def _validate_scales(first: Calls, part: Calls, first_label: str, label: str) -> None:
    """Raise `inconsistent_files` unless both parts have the same ploidy, numeric coding and map unit."""
    codings = {first.numeric_coding, part.numeric_coding} - {""}
    if part.ploidy != first.ploidy or len(codings) > 1:
        raise InputError(
            "inconsistent_files",
            t"{first_label} and {label} seem to differ in their coding or ploidy. If they do not, set "
            t"{Option('coding')} and {Option('ploidy')}.",
        )
    if part.map_unit != first.map_unit and _has_positions(first) and _has_positions(part):
        raise InputError(
            "inconsistent_files", t"{first_label} and {label} have positions in different units. Use one unit in all."
        )


def _match_lines(first: Calls, part: Calls, first_label: str, label: str) -> IntArray | slice:
    """Return the selection that puts the lines of `part` in the order of `first`."""
    if list(part.line_ids) == list(first.line_ids):
        return slice(None)
    expected, actual = pd.Index(first.line_ids, dtype=object), pd.Index(part.line_ids, dtype=object)
    line_ids = (
        expected.symmetric_difference(actual).union(actual[actual.duplicated()]).union(expected[expected.duplicated()])
    )
    if len(line_ids):
        raise InputError(
            "different_lines_in_files",
            t"{first_label} and {label} do not hold the same lines: they differ in {line_ids:items}. "
            t"Export every chromosome for the same lines.",
        )
    return actual.get_indexer(expected)
