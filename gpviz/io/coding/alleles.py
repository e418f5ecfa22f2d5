"""Conversion of allele calls such as `AG`, `A/G`, `R`, `AAAG` or `0|1` to dosages of a counted allele."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, IntArray
from gpviz.core.labels import sort_naturally
from gpviz.core.receipt import DropReason
from gpviz.errors import InputError
from gpviz.io.calls import BlockBuffer, downcast_dosages
from gpviz.io.read_options import MAX_PLOIDY
from gpviz.io.tables.cells import Cells
from gpviz.io.tables.text import clean_cell
from gpviz.io.tables.values import is_missing
from gpviz.messages import Option
from gpviz.runtime.progress import track_progress

type Call = tuple[str, ...]
"""The alleles of one genotype. A wholly or partly missing call is empty, and a single allele is a homozygote."""

MULTIALLELIC = DropReason("multiallelic", t"more than two alleles")

_HETEROZYGOTE: Call = ("H",)  # The heterozygote of the marker's two alleles, whichever they are.
_IUPAC_ALLELES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_MISSING_CALL_CODES = {"nc", "nocall", "no_call", "no call", "uncalled", "fail", "failed", "unknown", "undetermined"}
_MISSING_CALL_CODES |= {"uncallable", "unused", "bad", "dupe", "over", "short", "empty", "ntc"}  # KASP
_DYE_CALL = re.compile(r"[XY](:[XY])+|XY|YX|YY")  # KASP names the alleles X and Y if the assay specifies no bases.
_MISSING_ALLELES = set("NXU?._")
_ALLELE_SEPARATOR = re.compile(r" *[/|:] *| +|(?<=^[ACGT])[-_,;\\](?=[ACGT]$)")
_ALLELE = re.compile(r"[ACGT]+|[BID+-]|INS|DEL|[0-9]+")
_UNSEPARATED_CALL = re.compile(r"[ACGTBIDNXU?_+0-]+")
_MAX_UNIQUE_CALLS = 2**16
_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class CodedMarkers:
    """Dosages (markers x lines) and the alleles of each marker. An allele that does not occur is None."""

    dosages: np.ndarray
    counted_alleles: np.ndarray
    other_alleles: np.ndarray
    is_multiallelic: BoolArray

    def assign_alleles(self, markers: pd.DataFrame) -> pd.DataFrame:
        """Return `markers` with the columns `counted_allele` and `other_allele`."""
        return markers.assign(counted_allele=self.counted_alleles, other_allele=self.other_alleles)


def parse_call(text: str) -> Call | None:
    """Return the alleles in `text`, or None if it is not a call. `parse_calls` resolves `0`, `-` and `H`."""
    if is_missing(text, _MISSING_CALL_CODES) and text not in ("-", "--"):
        return ()
    text = text.upper().strip("[]")
    if text in _IUPAC_ALLELES:
        return tuple(_IUPAC_ALLELES[text])
    if text in ("H", "HH", "HET", "V"):
        return (text[0],)
    if _DYE_CALL.fullmatch(text):
        return tuple(text.replace(":", ""))
    alleles = _ALLELE_SEPARATOR.split(text)
    if len(alleles) == 1:
        if not _UNSEPARATED_CALL.fullmatch(text):
            return None
        alleles = list(text)
    if len(alleles) > MAX_PLOIDY or not all(
        allele in _MISSING_ALLELES or _ALLELE.fullmatch(allele) for allele in alleles
    ):
        return None
    return () if _MISSING_ALLELES.intersection(alleles) else tuple(alleles)


def describe_remedy(text: str, *, can_be_missing: bool) -> Template:
    """Say how to correct the unrecognised call `text`. One that may be a genotype must not be declared missing."""
    if can_be_missing and not re.search(r"(?<![A-Z])[ABCGT012](?![A-Z])|^[ACGT]+$|HET|HOM", text.upper()):
        return t"Correct it, or if it stands for a missing call, set {Option('missing_calls', text)}."
    return t"Rewrite each genotype in the form of the other calls, and leave the cell of a missing call empty."


def parse_calls(
    texts: Sequence[str], file_name: str, missing_codes: Collection[str] = (), *, inserted_allele: str = ""
) -> list[Call]:
    """Parse all unique call `texts` of a file, resolving ambiguous symbols from the other calls.

    If `inserted_allele` is set, `-` is the deletion of that allele instead of a missing call.
    """
    parsed_calls = [() if text.casefold() in missing_codes else parse_call(text) for text in texts]
    if invalid_calls := [text for text, call in zip(texts, parsed_calls, strict=True) if call is None]:
        has_heterozygotes = any(len(set(call)) > 1 or call == _HETEROZYGOTE for call in parsed_calls if call)
        remedy = describe_remedy(invalid_calls[0], can_be_missing=has_heterozygotes)
        raise InputError(
            "invalid_calls",
            t"'{file_name}' has calls that are not recognised: {invalid_calls:items}. Calls are numbers, or letters "
            t"such as A, AG, A/G or AAAG. {remedy}",
        )
    calls = [call or () for call in parsed_calls]
    spellings = {text.upper() for text, call in zip(texts, calls, strict=True) if call and call != _HETEROZYGOTE}
    spellings -= {"-", "--", "0"}
    if spellings and spellings <= {"Y", "YY", "XY", "YX"}:  # X and Y are dyes, not a missing call and an IUPAC code.
        dye_calls = {text: tuple(text) for text in ("X", "XX", "Y") if text.casefold() not in missing_codes}
        calls = [dye_calls.get(text.upper(), call) for text, call in zip(texts, calls, strict=True)]
    alleles = {allele for call in calls for allele in call} - {"0", "-"}
    missing_alleles = (set() if inserted_allele else {"-"}) | (set() if "Y" in alleles else {"X"})
    is_zero_an_allele = alleles == {"1"} or any("0" in call and alleles.intersection(call) for call in calls)
    if not (is_zero_an_allele and all(map(str.isdigit, alleles))):
        missing_alleles.add("0")
    # TASSEL writes a heterozygous indel as 0.
    replacements: dict[Call, Call] = {("0",): (inserted_allele, "-")} if inserted_allele else {}
    if alleles <= {"A", "B", "H"} or {"A", "B"} <= alleles <= {"A", "B", "H", "C", "D"}:
        replacements[_HETEROZYGOTE] = ("A", "B")
        missing_alleles |= {"C", "D"}  # "Not A" and "not B" in JoinMap and R/qtl.
    else:  # IUPAC codes for three bases are missing. H is one of them only if another occurs.
        triple_codes = (
            {"V"}
            | ({"B"} if ("B",) in calls and alleles & {"C", "G", "T"} else set())
            | (set() if "I" in alleles else {"D"})
        )
        missing_alleles |= triple_codes | ({"H"} if alleles & triple_codes else set())
    return [replacements.get(call, () if missing_alleles.intersection(call) else call) for call in calls]


def infer_ploidy(calls: Sequence[Call], file_name: str, declared_ploidy: int | None) -> int:
    """Return the number of alleles in the longest call, which must equal `declared_ploidy` if that is set."""
    allele_count = max(map(len, calls), default=0)
    if allele_count > 1 and declared_ploidy not in (None, allele_count):
        raise InputError(
            "ploidy_mismatch",
            t"The calls in '{file_name}' have {allele_count} alleles each, but the ploidy was set to "
            t"{declared_ploidy}. Omit {Option('ploidy')}: it is the number of alleles in a call, whatever the species.",
        )
    return allele_count if allele_count > 1 else declared_ploidy or 2


def encode_block(call_indices: IntArray, calls: Sequence[Call], ploidy: int) -> CodedMarkers:
    """Convert `call_indices` (markers x lines, into `calls`) to dosages of the alphabetically later allele.

    The choice of allele does not depend on frequencies, so two batches of one panel count the same allele.
    """
    n_markers = len(call_indices)
    flat_indices = call_indices + np.arange(0, n_markers * len(calls), len(calls))[:, None]
    has_call = np.zeros((n_markers, len(calls)), dtype=bool)
    has_call.ravel()[flat_indices] = True
    alleles = sort_naturally({allele for call in calls if call != _HETEROZYGOTE for allele in call})
    allele_indices = {allele: index for index, allele in enumerate(alleles)}
    copy_counts = np.zeros((len(alleles) + 1, len(calls)), dtype=np.float32)  # Row -1 is for an absent allele.
    for call_index, call in enumerate(calls):
        for allele in () if call == _HETEROZYGOTE else call:
            copy_counts[allele_indices[allele], call_index] += 1
    has_allele = has_call.astype(np.float32) @ copy_counts.T > 0
    copy_counts[:, [call == _HETEROZYGOTE for call in calls]] = 0.5
    allele_counts = has_allele.sum(axis=1)
    other_indices = np.where(allele_counts > 0, has_allele.argmax(axis=1), -1)
    counted_indices = np.where(allele_counts > 1, len(alleles) - has_allele[:, ::-1].argmax(axis=1), -1)
    call_lengths = np.array([len(call) or np.nan for call in calls], dtype=np.float32)
    lookup_table = downcast_dosages(np.where(has_call, copy_counts[counted_indices] * ploidy / call_lengths, 0))
    labels = np.array([*alleles, None], dtype=object)
    dosages = lookup_table.ravel().take(flat_indices)
    return CodedMarkers(dosages, labels[counted_indices], labels[other_indices], allele_counts > 2)


def encode_markers(
    call_indices: IntArray, calls: Sequence[Call], ploidy: int, file_name: str, offsets: IntArray | None = None
) -> CodedMarkers:
    """Apply `encode_block` to a whole file. `offsets` holds a value per marker to add to its `call_indices`."""
    buffer, allele_blocks = BlockBuffer(file_name), []
    block_rows = max(_BLOCK_CELLS // max(call_indices.shape[1], len(calls)), 1)
    for start in track_progress(range(0, len(call_indices), block_rows), "Coding alleles"):
        rows = slice(start, start + block_rows)
        block = call_indices[rows] if offsets is None else call_indices[rows] + offsets[rows, None]
        coded = encode_block(block, calls, ploidy)
        buffer.append_block(coded.dosages)
        allele_blocks.append((coded.counted_alleles, coded.other_alleles, coded.is_multiallelic))
    return CodedMarkers(buffer.concatenate_blocks(), *map(np.concatenate, zip(*allele_blocks, strict=True)))


class LetterCollector:
    """An accumulator that stores a file's calls as indices into its unique call texts."""

    def __init__(self, file_name: str) -> None:
        self.buffer = BlockBuffer(file_name)
        self.text_indices: dict[str, int] = {}
        self._file_name = file_name

    def add_cells(self, cells: Cells) -> None:
        codes, texts = cells.factorize()
        self.add_factorized(codes, [clean_cell(text) for text in texts])

    def add_factorized(self, codes: IntArray, texts: Sequence[str]) -> None:
        """Add a block of calls that is given as `codes`, indices into `texts`."""
        indices = [self.text_indices.setdefault(text, len(self.text_indices)) for text in texts]
        if len(self.text_indices) > _MAX_UNIQUE_CALLS:
            file_name = self._file_name
            raise InputError(
                "too_many_unique_calls",
                t"'{file_name}' has too many different values for genotypes. Check that this is the right file.",
            )
        self.buffer.append_block(np.array(indices, dtype=np.min_scalar_type(len(self.text_indices))).take(codes))
