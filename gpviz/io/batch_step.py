"""The project step that appends a batch of genotypes. It holds the parsed calls, so a saved project needs no file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpviz.core.arguments import encode_argument
from gpviz.core.dataset import Dataset
from gpviz.core.project import Step
from gpviz.core.provenance import create_call_record
from gpviz.io.load import add_batch, load_batch
from gpviz.prepare.align import add_candidates


def read_batch_step(sources: Sequence[Any], reference: Dataset, **options: Any) -> Step:
    """Read the files `sources` as a batch for `reference`. `options` are `alleles` and `min_overlap` of `add_batch`."""
    genotypes = list(sources) if len(sources) > 1 else sources[0]
    arguments = options | {"file_names": encode_argument(genotypes, "genotypes")}
    return Step("batch", arguments, load_batch(genotypes, reference=reference), tuple(sources))


def reread_batch_step(step: Step, reference: Dataset) -> Step:
    """Return `step` with its files read again under the reading options of `reference`, if it still has files."""
    if not step.sources:
        return step
    options = {name: value for name, value in step.arguments.items() if name != "file_names"}
    return read_batch_step(step.sources, reference, **options)


def append_batch(data: Dataset, batch: Dataset, *, file_names: str | list[str], **options: Any) -> Dataset:
    """Append `batch` to `data`, and record it as the call of `add_batch` on `file_names`, which are not opened."""
    merged = add_candidates(data, batch, **options)
    call = create_call_record(add_batch, data, file_names, **options)
    return replace(merged, history=data.history.append_call(call))
