"""The URLs and checksums of published panels. The data is not distributed with gpviz."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class RemoteFile:
    """The URL of a file at a pinned commit, with its SHA-256 checksum."""

    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]


@dataclass(frozen=True)
class PublishedPanel:
    """The files of a panel, and the arguments of `gpviz.load` that read them."""

    name: str
    credit: str
    files: tuple[RemoteFile, ...]
    sources: Mapping[str, tuple[str, ...]]  # The file names, or zip member names, for each parameter of `load`.
    options: Mapping[str, str | list[str]] = field(default_factory=dict)


RICE_44K = PublishedPanel(
    "Rice 44K",
    "Zhao et al. 2011, from github.com/malachycampbell/VTGWAS2019.",
    (
        RemoteFile(
            f"{_GITHUB}/malachycampbell/VTGWAS2019/a4c6f59b88971da0e5bb54bb610ab048661f36d4/Exercises/Day3/Rice44k.zip",
            "95950ec8d108f3acd441550c0c169c1b415b22ed17b9afbc44c894779b179f2a",
        ),
    ),
    {"genotypes": ("UNL.bed", "UNL.bim", "UNL.fam"), "phenotypes": ("44kPhenos.csv",)},
    {
        "id_column": "PlinkIDs",
        # The table's other columns are from a salt experiment, which the credit does not cover.
        "trait_columns": [
            "Flowering.time.at.Arkansas",
            "Flowering.time.at.Faridpur",
            "Flowering.time.at.Aberdeen",
            "Panicle.number.per.plant",
            "Plant.height",
            "Panicle.fertility",
        ],
    },
)

_RTASSEL = f"{_GITHUB}/maize-genetics/rTASSEL/e7e876944dd8003c30414c7f6026c8f3a381d482/inst/extdata"

MAIZE_MDP = PublishedPanel(
    "Maize diversity panel",
    "Panzea, from github.com/maize-genetics/rTASSEL (Apache 2.0).",
    (
        RemoteFile(
            f"{_RTASSEL}/mdp_genotype.hmp.txt", "e9715509e8270b6ada876d2252a337f392fbc31e005b124d858af8c14e79fdeb"
        ),
        RemoteFile(f"{_RTASSEL}/mdp_traits.txt", "f1da902d01be33d77da213d5394377ed192499c254562344f24e31dff52dbef0"),
    ),
    {"genotypes": ("mdp_genotype.hmp.txt",), "phenotypes": ("mdp_traits.txt",)},
)
