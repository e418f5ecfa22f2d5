"""Recognized column headings. Matching ignores letter case, spaces and punctuation."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

_NON_WORD_CHARACTERS = re.compile(r"[\W_]+")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")


def expand_names(stems: str, *suffixes: str) -> tuple[str, ...]:
    """Return each of the space-separated `stems`, alone and with each of `suffixes`."""
    return tuple(stem + suffix for stem in stems.split() for suffix in ("", *suffixes))


# Each tuple holds normalized headings in order of preference.
LINE = expand_names(
    "line genotype gen geno taxa taxon gid iid germplasm strain variety cultivar accession clone hybrid individual "
    "ind indiv sample entry inbred plant",
    *("id", "name", "s", "code"),
)
ANY_ID = ("id", "ids", "name", "names")
ID = LINE + ANY_ID
MARKER = expand_names("marker snp locus loci mkr mrk rs variant probe probeset", "id", "name", "names", "s")
CHROMOSOME = expand_names("chromosome chrom chr chrm linkagegroup lg contig scaffold", "id", "name", "number", "no")
POSITION_BP = expand_names("bp positionbp posbp bpposition bppos basepair physicalpositionbp")
POSITION = expand_names(
    "physicalposition physpos position pos chrompos chrpos mapposition mapinfo coordinate start location loc dist "
    "distance"
)
POSITION_KB = expand_names("kbp positionkb poskb positionkbp")
POSITION_MB = expand_names("mb mbp positionmb posmb positionmbp")
POSITION_CM = expand_names("cm positioncm poscm cmposition cmpos geneticposition genpos geneticdistance distancecm")
COUNTED_ALLELE = expand_names("counted alt alternate alternative", "allele")
OTHER_ALLELE = expand_names("other ref reference", "allele")
GROUP = expand_names("group subpopulation subpop population pop geneticgroup cluster family fam cross", "id", "name")

ENVIRONMENT = expand_names("environment env environ envt siteyear locyear yearloc locationyear", "id", "name", "code")
TRIAL = expand_names("experiment expt exp trial study", "id", "name", "code")
LOCATION = expand_names("location loc site localidad county station farm place", "id", "name", "code")
TREATMENT = expand_names("treatment trt management irrigation regime condition")
YEAR = expand_names("year yr season studyyear harvestyear")
REPLICATE = expand_names("rep repl replicate replication repetition repeticion repetición", "id", "no", "number")
BLOCK = expand_names("block blk bk bloc bloque bloco iblock incompleteblock subblock", "id", "no", "number")
ROW = expand_names("row fieldrow plotrow", "no", "number")
COLUMN = expand_names("col column fieldcol fieldcolumn plotcol range", "no", "number")
FIRST_PARENT = expand_names("parent1 mother mum female femaleparent dam", "id", "name")
SECOND_PARENT = expand_names("parent2 father dad male maleparent sire", "id", "name")
STANDARD_ERROR = expand_names("se sem stderr stderror standarderror")
REMARK = expand_names("note comment remark", "s")

_METADATA_KEYS = frozenset(
    expand_names(
        "plot fold set check new is no nr num number index order serial sno fid pat mat sex pedigree parent unnamed"
    )
    + expand_names("latitude longitude")
    + expand_names("plot", "width", "length", "size", "area")
    + FIRST_PARENT
    + SECOND_PARENT
).union(REMARK, TREATMENT, LINE, ANY_ID, GROUP, ENVIRONMENT, TRIAL, LOCATION, YEAR, REPLICATE, BLOCK, ROW, COLUMN)
_TRAIT_KEY_EXCEPTIONS = ("rownumber", "rowno", "plantnumber", "plants", "mat")  # Traits that resemble metadata.


def normalize_heading(heading: str) -> str:
    """Return `heading` case-folded and without non-alphanumeric characters."""
    return _NON_WORD_CHARACTERS.sub("", heading.casefold())


def find_heading(header: Iterable[str], preferred_keys: Iterable[str]) -> int | None:
    """Return the index of the heading that normalizes to the earliest of `preferred_keys`, or None."""
    keys = [normalize_heading(heading) for heading in header]
    return next((keys.index(key) for key in preferred_keys if key in keys), None)


def find_parent_headings(header: Sequence[str]) -> list[str]:
    """Return the headings of the first and the second parent, or an empty list unless `header` has both."""
    indices = [find_heading(header, keys) for keys in (FIRST_PARENT, SECOND_PARENT)]
    return [] if None in indices else [header[index] for index in indices if index is not None]


def split_words(heading: str) -> list[str]:
    """Split `heading` at punctuation, digits and camel-case boundaries, and case-fold the words."""
    return [word.casefold() for word in _WORDS.findall(heading)]


def is_id_heading(heading: str) -> bool:
    return normalize_heading(heading) in ID or split_words(heading)[-1:] in (["id"], ["ids"], ["name"])


def is_metadata_heading(heading: str) -> bool:
    """Return True if `heading` marks a column of labels rather than measurements, such as `plot` or `Entry no.`."""
    key = normalize_heading(heading)
    if key in _TRAIT_KEY_EXCEPTIONS:
        return False
    return key in _METADATA_KEYS or is_id_heading(heading) or _METADATA_KEYS.issuperset(split_words(heading))


def make_headings_unique(header: Sequence[str]) -> list[str]:
    """Collapse the whitespace in each heading and append a number to duplicates. Empty headings stay empty."""
    counts: Counter[str] = Counter()
    unique_headings = []
    for heading in header:
        unique_heading = heading = " ".join(heading.split())
        while unique_heading and counts[unique_heading]:
            counts[heading] += 1
            unique_heading = f"{heading} ({counts[heading]})"
        counts[unique_heading] = 1
        unique_headings.append(unique_heading)
    return unique_headings
