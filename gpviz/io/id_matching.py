"""Matching of line IDs and marker names between files. IDs that differ are joined only if `match_ids` is "loose"."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from string.templatelib import Template

from gpviz.errors import InputError
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.tables.headings import normalize_heading
from gpviz.messages import Note, Option

_SOFTWARE_AFFIXES = re.compile(
    r"^x(?=[0-9])|(?<=[0-9])\.0$|:[a-z0-9]+:[0-9]+:[a-z0-9]+$"  # R, pandas, TASSEL
    r"|^0_|^(.+)_(?=\1$)|[.:]gt$"  # PLINK's FID_IID in a VCF; GATK and bcftools tables
    r"|^.*/(?=[^/]+\.(?:bam|cram)$)|(?:[._](?:sorted|sort|dedup|rg))*\.(?:bam|cram)$"  # alignment file paths
    r"|\.cel(?:_call_code)?$"  # Axiom array files
)
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")
_MAX_FUZZY_CANDIDATES = 20_000


def normalize_id(identifier: str) -> str:
    """Return `identifier` without letter case, punctuation, leading zeros and affixes added by software."""
    return normalize_heading(_strip_affixes(identifier))


def _strip_affixes(identifier: str) -> str:
    return _LEADING_ZEROS.sub("", _SOFTWARE_AFFIXES.sub("", unicodedata.normalize("NFKC", identifier).casefold()))


@dataclass(frozen=True, eq=False)
class IdMatch:
    """The result of matching the IDs of a table to those of the genotypes."""

    id_kind: str  # "line IDs" or "marker names".
    matched_count: int
    table_only: Sequence[str]
    genotypes_only: Sequence[str]
    near_matches: dict[str, str]  # Table ID -> genotype ID, for near matches that were kept separate.
    renames: dict[str, str]  # Table ID -> genotype ID, for near matches that were joined.

    def create_notes(self, topic: str, consequence: str) -> list[Note]:
        """Describe the match. `consequence` is the predicate for IDs that are only in the genotypes."""
        # The ID lists can be very long, so only their lengths become fields of the note.
        matched_count = self.matched_count
        table_only_count, genotypes_only_count = len(self.table_only), len(self.genotypes_only)
        text = t"{matched_count:,} {self.id_kind} match the genotypes"
        if table_only_count:
            text += t"; {table_only_count:count is/are} not genotyped ({self.table_only:items 3})"
        if genotypes_only_count:
            text += t"; {genotypes_only_count:,} in the genotypes {consequence} ({self.genotypes_only:items 3})"
        is_poor_match = matched_count < min(table_only_count, genotypes_only_count)
        notes = [Note("id_match", topic, text + t".", is_warning=is_poor_match)]
        if self.renames:
            notes.append(_create_join_note(topic, self.renames))
        if pairs := self.near_matches:
            text = t"{len(pairs):count near match was/near matches were} kept separate: {_format_pairs(pairs)}."
            notes.append(Note("near_matches_kept_separate", topic, text, near_matches=pairs))
        return notes


def match_identifiers(
    table_ids: Iterable[str],
    genotype_ids: Iterable[str],
    *,
    match_ids: str | None,
    location: Template,
    id_kind: str = "line IDs",
    remedy: Template = t"",
    allow_variants: bool = False,
) -> IdMatch:
    """Match `table_ids` to `genotype_ids`. Raise if none match, or if some nearly match and `match_ids` is None.

    If `allow_variants`, several table IDs may match one genotype ID, as in plot records. `location` names the table
    in errors, and `remedy` extends their advice.
    """
    table_ids, genotype_ids = dict.fromkeys(table_ids), dict.fromkeys(genotype_ids)
    table_only = sorted(identifier for identifier in table_ids if identifier not in genotype_ids)
    genotypes_only = sorted(identifier for identifier in genotype_ids if identifier not in table_ids)
    near_matches = _find_near_matches(table_only, genotypes_only)
    if allow_variants:
        near_matches = _find_near_matches(table_only, list(genotype_ids)) | near_matches
    else:
        target_counts = Counter(near_matches.values())
        near_matches = {source: target for source, target in near_matches.items() if target_counts[target] == 1}
    has_exact_match = len(table_only) < len(table_ids)
    if not near_matches and not has_exact_match:
        full_ids = index_by_individual_id(genotypes_only)
        near_matches = {source: target for source, target in full_ids.items() if source in table_ids}
    table_count, genotype_count = len(table_ids), len(genotype_ids)
    no_match = t"None of the {table_count:,} {id_kind} in {location} ({table_only:items 3}) is among the "
    no_match += t"{genotype_count:,} in the genotypes ({genotypes_only:items 3})."
    if not has_exact_match and (not near_matches or match_ids == "exact"):
        advice = t"{_describe_closest_ids(table_only, genotypes_only)}Use the same spelling in both{remedy}."
        raise InputError("no_matching_ids", t"{no_match} {advice}", near_matches=near_matches)
    if near_matches and match_ids is None:
        choices, code = [Choice("loose", "they are the same")], "no_matching_ids"
        evidence = t"{no_match} Of these, {_describe_near_matches(near_matches)}"
        if has_exact_match:
            choices, code = [*choices, Choice("exact", "they are different")], "near_matching_ids"
            evidence = t"Of the {id_kind} in {location} and in the genotypes, {_describe_near_matches(near_matches)}"
        ask_question(Question("match_ids", choices, evidence, code=code, near_matches=near_matches))
    renames, near_matches = ({}, near_matches) if match_ids == "exact" else (near_matches, {})
    joined_ids = set(renames.values())
    table_only = [identifier for identifier in table_only if identifier not in renames]
    genotypes_only = [identifier for identifier in genotypes_only if identifier not in joined_ids]
    return IdMatch(id_kind, len(genotype_ids) - len(genotypes_only), table_only, genotypes_only, near_matches, renames)


def _find_near_matches(source_ids: Sequence[str], target_ids: Sequence[str]) -> dict[str, str]:
    """Map each of `source_ids` to the element of `target_ids` with the same normalized ID, if that is unique."""
    targets_by_key = defaultdict(list)
    for target in target_ids if source_ids else ():
        targets_by_key[normalize_id(target)].append(target)
    targets_by_key.pop("", None)
    candidates = {
        source: [target for target in targets_by_key[normalize_id(source)] if not _are_distinct_ids(source, target)]
        for source in source_ids
    }
    return {source: targets[0] for source, targets in candidates.items() if len(targets) == 1}


def _are_distinct_ids(first_id: str, second_id: str) -> bool:
    """Return True if punctuation distinguishes the IDs, as in `1-11` and `11-1`, or `NIL+` and `NIL-`."""
    first_numbers, second_numbers = (re.findall("[0-9]+", _strip_affixes(item)) for item in (first_id, second_id))
    has_other_numbers = len(first_numbers) == len(second_numbers) and first_numbers != second_numbers
    return has_other_numbers or {first_id[-1], second_id[-1]} == {"+", "-"}


def find_id_variants(line_ids: Iterable[str], topic: str, match_ids: str | None) -> tuple[dict[str, str], list[Note]]:
    """Find near matches within one table. Return the renames to the most frequent spelling, and notes."""
    counts = Counter(line_ids)
    ranked_ids = sorted(counts, key=lambda line_id: (-counts[line_id], line_id))
    canonical_ids = list({normalize_id(line_id): line_id for line_id in reversed(ranked_ids)}.values())
    near_matches = _find_near_matches(sorted(set(ranked_ids) - set(canonical_ids)), canonical_ids)
    if not near_matches or match_ids == "exact":
        return {}, []
    if match_ids == "loose":
        return near_matches, [_create_join_note(topic, near_matches)]
    text = t"Of the line IDs, {_describe_near_matches(near_matches)} "
    text += t"If they are the same, join them with {Option('match_ids', 'loose')}."
    return {}, [Note("near_matching_ids", topic, text, is_warning=True, near_matches=near_matches)]


def index_by_individual_id(sample_ids: Sequence[str]) -> dict[str, str]:
    """Map each IID to its sample ID if all `sample_ids` have PLINK's form FID_IID, and otherwise return {}."""
    full_ids = {sample_id.partition("_")[2]: sample_id for sample_id in sample_ids}
    return full_ids if len(full_ids) == len(sample_ids) and "" not in full_ids else {}


def _format_pairs(pairs: dict[str, str]) -> str:
    return ", ".join(f"'{source}' ≈ '{target}'" for source, target in list(pairs.items())[:3])


def _create_join_note(topic: str, renames: dict[str, str]) -> Note:
    text = t"{len(renames):count near match was/near matches were} joined: {_format_pairs(renames)}."
    return Note("near_matches_joined", topic, text, near_matches=renames)


def _describe_near_matches(near_matches: dict[str, str]) -> Template:
    return t"{len(near_matches):count nearly matches/nearly match}: {_format_pairs(near_matches)}."


def _describe_closest_ids(source_ids: Sequence[str], target_ids: Sequence[str]) -> str:
    pairs = {
        source: matches[0]
        for source in source_ids[:3]
        if (matches := get_close_matches(source[:60], target_ids[:_MAX_FUZZY_CANDIDATES], 1, 0.7))
    }
    return f"The closest are {_format_pairs(pairs)}. " if pairs else ""
