"""Test helpers, and a writer for each format that follows its specification and shares no code with the readers."""

import csv
import io
from contextlib import contextmanager

import numpy as np
import openpyxl
import pandas as pd

import gpviz
from gpviz.io.sources import Upload
from tests.support import raises_code

EDGE_CASE_IDS = ["007", "1E5", "NA", "A-1", "Bé_2", "<b>x</b>", "@{x}", "7"]
IUPAC_CODES = {"AG": "R", "CT": "Y", "CG": "S", "AT": "W", "GT": "K", "AC": "M"}


def create_upload(content, name="file.csv"):
    return Upload(name, content if isinstance(content, bytes) else content.encode())


def create_workbook(**rows_by_sheet):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in rows_by_sheet.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(stream)
    return create_upload(stream.getvalue(), "x.xlsx")


def load_unfiltered(genotypes, **options):
    """Call `gpviz.load` without filters. An argument that is bytes or multi-line text is uploaded as a file."""
    options = {
        name: create_upload(value, f"{name}.csv") if _is_file_content(value) else value
        for name, value in options.items()
    }
    return gpviz.load(create_upload(genotypes) if _is_file_content(genotypes) else genotypes, filtered=False, **options)


def _is_file_content(value):
    return isinstance(value, bytes) or (isinstance(value, str) and ("\n" in value or "\r" in value))


def get_dosages(data, marker):
    """Return the dosages of `marker` in line order, with None for missing calls."""
    return [None if np.isnan(value) else round(float(value), 4) for value in data.genotypes.to_frame()[marker]]


def get_records(data):
    return pd.concat([data.phenotypes.layout, data.phenotypes.values], axis=1)


def get_warning_fields(data, code):
    """Return the fields of the only note with `code`, and assert that it is a warning."""
    (note,) = data.receipt.find_notes(code)
    assert note.is_warning
    return note.fields


@contextmanager
def raises_with_options(code, *options, **fields):
    """Assert that the block raises `code` with `fields`, and that the error suggests all `options`."""
    with raises_code(code, **fields) as exc_info:
        yield exc_info
    assert set(options) <= set(exc_info.value.options)


def format_delimited(rows, separator=",", **dialect):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, lineterminator="\n", **dialect).writerows(rows)
    return stream.getvalue()


def format_vcf(rows, sample_ids):
    """Format a VCF. Each of `rows` is a list of cells, or a string with spaces in place of tabs."""
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *sample_ids]
    rows = [row.split() if isinstance(row, str) else row for row in rows]
    return "##fileformat=VCFv4.3\n" + "".join("\t".join(map(str, row)) + "\n" for row in [header, *rows])


class Panel:
    """Simulated dosages of the ALT allele, with -1 for missing. Both homozygotes occur at every marker."""

    def __init__(self, n_lines=13, n_markers=24, *, ploidy=2, seed=0, line_ids=None):
        rng = np.random.default_rng(seed)
        self.ploidy = ploidy
        self.line_ids = line_ids or [*EDGE_CASE_IDS, *(f"UG14_X{i:03}" for i in range(n_lines))][:n_lines]
        self.marker_names = [f"snp{j + 1}" for j in range(n_markers)]
        self.chromosomes = [["1A", "Chr02K", "26"][j % 3] for j in range(n_markers)]
        self.positions = (2_000_000 + 137 * rng.permutation(n_markers)).tolist()
        self.alleles = [tuple(rng.choice(list("ACGT"), 2, replace=False)) for _ in range(n_markers)]  # REF, ALT
        self.dosages = rng.binomial(ploidy, rng.uniform(0.1, 0.9, n_markers), (len(self.line_ids), n_markers))
        self.dosages[rng.random(self.dosages.shape) < 0.08] = -1
        self.dosages[:2] = [[0], [ploidy]]
        self.dosages = rng.permuted(self.dosages, axis=0)

    @property
    def frame(self):
        return pd.DataFrame(np.where(self.dosages < 0, np.nan, self.dosages), self.line_ids, self.marker_names)

    def format_letters(self, format_call):
        """Return lines x markers cells. `format_call` receives a call's alleles as a string, or None if missing."""
        return [
            [
                format_call(None if dosage < 0 else ref * (self.ploidy - dosage) + alt * dosage)
                for dosage, (ref, alt) in zip(row, self.alleles, strict=True)
            ]
            for row in self.dosages.tolist()
        ]

    def format_numbers(self, format_dosage=str, missing="NA"):
        return [[missing if dosage < 0 else format_dosage(dosage) for dosage in row] for row in self.dosages.tolist()]

    def _iter_markers(self):
        return zip(self.marker_names, self.chromosomes, self.positions, self.alleles, strict=True)

    def to_line_rows(self, cells=None, corner="line"):
        rows = zip(self.line_ids, cells or self.format_numbers(), strict=True)
        return [[corner, *self.marker_names], *([line_id, *row] for line_id, row in rows)]

    def to_marker_rows(self, cells=None):
        rows = zip(self._iter_markers(), zip(*(cells or self.format_numbers()), strict=True), strict=True)
        return [["marker", "chrom", "pos", *self.line_ids], *([*marker[:3], *row] for marker, row in rows)]

    def to_map_rows(self):
        return [["marker", "chrom", "pos"], *(list(marker[:3]) for marker in self._iter_markers())]

    def to_hapmap(self, use_iupac=False):
        def format_call(call):
            return (IUPAC_CODES.get("".join(sorted(call)), call[0]) if call else "N") if use_iupac else call or "NN"

        fixed_columns = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panel QCcode"
        rows = zip(self._iter_markers(), zip(*self.format_letters(format_call), strict=True), strict=True)
        body = [
            [name, "/".join(alleles), chrom, pos, "+", *["NA"] * 6, *row] for (name, chrom, pos, alleles), row in rows
        ]
        return format_delimited([[*fixed_columns.split(), *self.line_ids], *body], "\t")

    def to_vcf(self, format_keys="GT", allele_separator="/"):
        def format_sample(dosage):
            fields = {
                "GT": allele_separator.join(
                    "." * self.ploidy if dosage < 0 else "0" * (self.ploidy - dosage) + "1" * dosage
                ),
                "DS": "." if dosage < 0 else str(dosage),
                "AD": "0,0" if dosage < 0 else f"{200 * (self.ploidy - dosage)},{200 * dosage}",
            }
            return ":".join(fields[key] for key in format_keys.split(":"))

        body = [
            [chrom, pos, name, *alleles, ".", "PASS", ".", format_keys, *map(format_sample, row)]
            for (name, chrom, pos, alleles), row in zip(self._iter_markers(), self.dosages.T.tolist(), strict=True)
        ]
        return format_vcf(body, self.line_ids)

    def to_flapjack(self):
        cells = self.format_letters(lambda call: "/".join(dict.fromkeys(call or "")))
        return [
            create_upload("# fjFile = GENOTYPE\n" + format_delimited(self.to_line_rows(cells, ""), "\t"), "x.dat"),
            create_upload("# fjFile = MAP\n1A\t5000\n" + format_delimited(self.to_map_rows()[1:], "\t"), "x.map"),
        ]

    def _format_kasp_calls(self):
        return self.format_letters(lambda call: ":".join(call) if call else "Uncallable")

    def to_kasp_grid(self):
        rows = self.to_line_rows(self._format_kasp_calls(), "DNA \\ Assay")
        controls = [["NTC", *["NTC"] * len(self.marker_names)]] * 2
        return [["KBiosciences grid report"], ["Grid version", "1.03"], ["Plates", "P1"], [], *rows, *controls]

    def to_kasp_results(self, assay_count=3):
        rows = [["KBiosciences genotyping report"], ["Project number", "7"], [], ["SNPs"]]
        rows += [
            ["SNPID", "SNPNum", "AlleleY", "AlleleX"],
            *([f"assay{j}", j, "A", "G"] for j in range(assay_count)),
            [],
        ]
        rows += [["Data"], ["DaughterPlate", "MasterPlate", "MasterWell", "Call", "X", "Y", "SNPID", "SubjectID"]]
        for marker, calls in zip(self.marker_names, zip(*self._format_kasp_calls(), strict=True), strict=True):
            samples = [("", "NTC"), *zip(self.line_ids, calls, strict=True)]
            rows += [
                ["D1", "P1", f"A{i}", call, 0.5, 1.5, marker, line_id] for i, (line_id, call) in enumerate(samples)
            ]
        return rows

    def to_long_rows(self):
        body = (
            [marker, line_id, cell]
            for line_id, row in zip(self.line_ids, self.format_numbers(), strict=True)
            for marker, cell in zip(self.marker_names, row, strict=True)
        )
        return [["marker", "genotype", "dosage"], *body]

    def upload_with_map(self, rows, separator=","):
        return [
            create_upload(format_delimited(rows, separator)),
            create_upload(format_delimited(self.to_map_rows()), "x.map"),
        ]

    def _to_fam_rows(self):
        return [[0, line_id, 0, 0, 0, -9] for line_id in self.line_ids]

    def to_bed(self):
        bits = np.array([0b11, 0b10, 0b00, 0b01])[self.dosages.T]
        bits = np.pad(bits, ((0, 0), (0, -len(self.line_ids) % 4))).reshape(len(bits), -1, 4)
        packed = (bits << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8).tobytes()
        bim_rows = [[chrom, name, 0, pos, alt, ref] for name, chrom, pos, (ref, alt) in self._iter_markers()]
        return [
            create_upload(b"\x6c\x1b\x01" + packed, "x.bed"),
            create_upload(format_delimited(bim_rows, "\t"), "x.bim"),
            create_upload(format_delimited(self._to_fam_rows(), " "), "x.fam"),
        ]

    def to_ped(self):
        calls = self.format_letters(lambda call: call or "00")
        rows = [[*fam_row, *"".join(row)] for fam_row, row in zip(self._to_fam_rows(), calls, strict=True)]
        map_rows = [[chrom, name, 0, pos] for name, chrom, pos, _ in self._iter_markers()]
        return [
            create_upload(format_delimited(rows, " "), "x.ped"),
            create_upload(format_delimited(map_rows, "\t"), "x.map"),
        ]

    def to_raw(self):
        header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
        header += [f"{name}_{alt}" for name, _, _, (_, alt) in self._iter_markers()]
        rows = ([*fam_row, *row] for fam_row, row in zip(self._to_fam_rows(), self.format_numbers(), strict=True))
        return format_delimited([header, *rows], " ")

    def assert_matches(self, data, *, has_map=True, tolerance=0):
        """Assert that `data` holds this panel's dosages, for whichever allele it declares as counted."""
        assert sorted(data.line_ids) == sorted(self.line_ids)
        assert sorted(data.markers.index) == sorted(self.marker_names)
        assert data.ploidy == self.ploidy
        markers = data.markers.loc[self.marker_names]
        is_ref_counted = markers["counted_allele"].to_numpy() == np.array(
            [ref for ref, _ in self.alleles], dtype=object
        )
        expected = np.where(is_ref_counted, self.ploidy - self.frame, self.frame)
        actual = data.genotypes.to_frame().loc[self.line_ids, self.marker_names]
        np.testing.assert_allclose(actual, expected, atol=tolerance)
        if has_map:
            assert markers["chromosome"].tolist() == self.chromosomes
            assert markers["position"].tolist() == self.positions


FORMATS = {
    "bed": Panel.to_bed,
    "ped": Panel.to_ped,
    "raw": lambda panel: [create_upload(panel.to_raw(), "x.raw"), panel.to_ped()[1]],
    "vcf": lambda panel: [create_upload(panel.to_vcf(), "x.vcf")],
    "phased vcf": lambda panel: [create_upload(panel.to_vcf("GT:AD", "|"), "x.vcf")],
    "vcf dosages": lambda panel: [create_upload(panel.to_vcf("AD:DS"), "x.vcf")],
    "hapmap": lambda panel: [create_upload(panel.to_hapmap(), "x.hmp.txt")],
    "iupac hapmap": lambda panel: [create_upload(panel.to_hapmap(use_iupac=True), "x.hmp.txt")],
    "flapjack": Panel.to_flapjack,
    "tall numbers": lambda panel: [create_upload(format_delimited(panel.to_marker_rows()))],
    "tall letters": lambda panel: [
        create_upload(format_delimited(panel.to_marker_rows(panel.format_letters(lambda call: call or "--"))))
    ],
    "kasp grid": lambda panel: panel.upload_with_map(panel.to_kasp_grid()),
    "kasp results": lambda panel: panel.upload_with_map(panel.to_kasp_results()),
    "long numbers": lambda panel: panel.upload_with_map(panel.to_long_rows()),
    "wide centred": lambda panel: panel.upload_with_map(
        panel.to_line_rows(panel.format_numbers(lambda dosage: str(dosage - 1)))
    ),
    "wide letters": lambda panel: panel.upload_with_map(
        panel.to_line_rows(panel.format_letters(lambda call: "/".join(call or ""))), ";"
    ),
}
"""For each format, a function that converts a diploid panel and its map to a list of uploads."""
