"""Resolution of the `candidates` argument, which names lines of the dataset or gives a second batch of genotypes."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray
from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.id_lists import is_id_list, read_ids
from gpviz.io.load import add_batch
from gpviz.io.sources import Upload
from gpviz.messages import Option
from gpviz.prepare.align import add_candidates
from gpviz.prepare.stage_one import require_phenotypes


def resolve_candidates(data: Dataset, candidates: Any, **alignment_options: Any) -> tuple[Dataset, BoolArray]:
    """Return `data` with any second batch added, and a mask of its candidate lines.

    If `candidates` is None, the candidates are the lines that have no phenotype.
    """
    if candidates is None:
        return data, ~data.phenotyped
    line_ids = _extract_line_ids(candidates, data.line_ids)
    if line_ids is None:
        merge_batch = add_candidates if isinstance(candidates, Dataset) else add_batch
        merged = merge_batch(data, candidates, **alignment_options)
        # A line in both batches is listed as dropped from the second, but is present and is a candidate.
        dropped_ids = [line_id for ids in merged.receipt.dropped_lines.values() for line_id in ids]
        return merged, ~merged.line_ids.isin(data.line_ids) | merged.line_ids.isin(dropped_ids)
    if not line_ids:
        raise InputError(
            "no_candidates", t"{Option('candidates')} is empty. Give at least one line ID, or a file of genotypes."
        )
    return data, np.isin(np.arange(data.n_lines), data.genotypes.locate_lines(line_ids, "candidates"))


def mark_recorded_lines(data: Dataset, traits: Sequence[str]) -> BoolArray:
    """Return a mask of the lines of `data` that have a value for at least one of `traits`."""
    phenotypes = require_phenotypes(data)
    return data.line_ids.isin(phenotypes.layout["line"][phenotypes.values[list(traits)].notna().any(axis=1)])


def _extract_line_ids(candidates: Any, known_ids: pd.Index) -> list[str] | None:
    """Return the line IDs that `candidates` lists, or None if it holds genotypes."""
    if isinstance(candidates, Dataset | pd.DataFrame):
        return None
    if isinstance(candidates, str) and candidates in known_ids:
        return [candidates]
    if isinstance(candidates, str | os.PathLike | Upload):
        sources: list[Any] = [candidates]
    elif isinstance(candidates, Iterable):
        sources = list(candidates)
        if not (sources and all(map(_is_file, sources)) and str(sources[0]) not in known_ids):
            return sources
    else:
        raise InputError(
            "invalid_candidates", t"{Option('candidates')} must be a list of line IDs or a file, got {candidates!r}."
        )
    return read_ids(sources[0], known_ids) if len(sources) == 1 and is_id_list(sources[0], known_ids) else None


def _is_file(item: Any) -> bool:
    """Return True if `item` is a path object, an upload or the name of an existing file."""
    return isinstance(item, os.PathLike | Upload) or os.path.isfile(str(item))  # noqa: PTH113
