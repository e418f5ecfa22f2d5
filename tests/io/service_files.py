"""Writers for the formats of genotyping services, which follow real reports and share no code with the readers."""

from tests.io.files import create_upload, format_delimited


def _upload_dart(panel, columns, rows, plate_rows=()):
    stars, blanks = ["*"] * len(columns), ["P1"] * len(panel.line_ids)
    sample_ids = range(2552001, 2552001 + len(blanks)) if plate_rows else panel.line_ids
    top_rows = [[*stars, *row] for row in [blanks] * 6 + list(plate_rows)]
    return create_upload(format_delimited([*top_rows, [*columns, *sample_ids], *rows]))


def _iter_columns(panel, cells):
    return zip(
        panel.marker_names, panel.chromosomes, panel.positions, panel.alleles, zip(*cells, strict=True), strict=True
    )


def to_dart_snp(panel, row_count):
    """Write a one-row or two-row report. The two rows of a SNP have different IDs in real reports."""
    rows, code_sets = [], ["021"] if row_count == 1 else ["110", "011"]
    for name, chrom, pos, (ref, alt), dosages in _iter_columns(panel, panel.dosages):
        for codes in code_sets:
            is_reference = codes == "110"
            calls = ["-" if dosage < 0 else codes[dosage] for dosage in dosages]
            allele_id, snp = (f"{name}|F|0--9", "") if is_reference else (name, f"9:{ref}>{alt}")
            rows.append([allele_id, chrom, pos - 9, pos, snp, 0.98, *calls])
    return _upload_dart(panel, ["AlleleID", "Chrom_v2", "ChromPosTag_v2", "ChromPosSnp_v2", "SNP", "CallRate"], rows)


def to_silicodart(panel):
    rows = [
        [name, 0.98, 1, *row] for name, *_, row in _iter_columns(panel, panel.format_numbers(lambda d: d // 2, "-"))
    ]
    return _upload_dart(panel, ["CloneID", "CallRate", "Reproducibility"], rows)


def to_dartag_doses(panel):
    cells = panel.format_numbers(missing="")
    rows = [[name, 70.5, 35.2, chrom, pos, *row] for name, chrom, pos, _, row in _iter_columns(panel, cells)]
    return _upload_dart(panel, ["MarkerID", "AvgCountRef", "AvgCountSnp", "Chrom", "ChromPos"], rows, [panel.line_ids])


def to_dartag_counts(panel, depth=100):
    rows = []
    for name, *_, dosages in _iter_columns(panel, panel.dosages):
        alt_counts = [depth * max(dosage, 0) for dosage in dosages]
        rows.append([f"{name}|Ref", name, *(depth * (panel.ploidy - dosage) * (dosage >= 0) for dosage in dosages)])
        rows.append([f"{name}|Alt", name, *(count // 2 for count in alt_counts)])
        rows.append([f"{name}|AltMatch_0001", name, *(count - count // 2 for count in alt_counts)])
        rows.append([f"{name}|Other", name, *[50] * len(dosages)])
    return _upload_dart(panel, ["AlleleID", "CloneID"], rows, [panel.line_ids])


def to_illumina(panel, *, is_matrix=False, separator="\t"):
    cells = panel.format_letters(lambda call: call or "--")
    if is_matrix:
        body = [[name, *(f"{call}|0.9" for call in row)] for name, *_, row in _iter_columns(panel, cells)]
        rows = [["", *panel.line_ids], *body]
    else:
        rows = [["SNP Name", "Sample ID", "SNP", "Chr", "Position", "Allele1 - Top", "Allele2 - Top", "GC Score"]]
        for line_id, row in zip(panel.line_ids, cells, strict=True):
            markers = zip(panel.marker_names, panel.chromosomes, panel.positions, row, strict=True)
            rows += [[name, line_id, "[A/G]", chrom, pos, *call, 0.9] for name, chrom, pos, call in markers]
    preamble = [["[Header]"], ["GSGT Version", "2.0.4"], ["Num SNPs", len(panel.marker_names)], ["[Data]"]]
    return create_upload(format_delimited([*preamble, *rows], separator), "FinalReport.txt")


def to_axiom(panel, codes=("AA", "AB", "BB", "NoCall"), suffix=""):
    """Write call codes, or bases if `codes` is None."""
    if codes is None:
        cells = panel.format_letters(lambda call: "/".join(call) if call else "---")
    else:
        cells = panel.format_numbers(codes.__getitem__, codes[-1])
    header = ["probeset_id", *(line_id + suffix for line_id in panel.line_ids)]
    rows = [[*header, "Chr_id", "Start", "Allele_A", "Allele_B", "n_AA", "BestProbeset"]]
    rows += [[name, *row, chrom, pos, *alleles, 2, 1] for name, chrom, pos, alleles, row in _iter_columns(panel, cells)]
    return create_upload("#%affymetrix-parameter=1\n" * 150 + format_delimited(rows, "\t"), "calls.txt")


def to_paired_columns(panel, suffixes=("_1", "_2"), *, is_numbered=False):
    """Write two columns per marker. A suffix of None gives a blank heading."""
    header = ["" if suffix is None else name + suffix for name in panel.marker_names for suffix in suffixes]
    cells = (
        panel.format_numbers(["11", "12", "22"].__getitem__, "00")
        if is_numbered
        else panel.format_letters(lambda call: call or "NN")
    )
    rows = [[line_id, "pop1", *"".join(row)] for line_id, row in zip(panel.line_ids, cells, strict=True)]
    return create_upload(format_delimited([["Sample", "Pop", *header], *rows]))


def to_rqtl(panel, codes="AHB", *, is_rotated=False):
    rows = [["height", "id", "sex", *panel.marker_names], ["", "", "", *panel.chromosomes]]
    rows.append(["", "", "", *(position / 100 for position in panel.positions)])
    cells = panel.format_numbers(codes.__getitem__, "-")
    rows += [[50.25 + i * i % 11, panel.line_ids[i], i % 2, *row] for i, row in enumerate(cells)]
    return create_upload(format_delimited(zip(*rows, strict=True) if is_rotated else rows))


def to_breedbase(panel):
    cells = panel.format_letters(lambda call: ":".join(call) if call else "Uncallable")
    rows = [["MarkerName", "SampleName", "SNPcall", "Xvalue", "Yvalue"]]
    for name, *_, calls in _iter_columns(panel, cells):
        rows += [[name, line_id, call, 1.36, ".58"] for line_id, call in zip(panel.line_ids, calls, strict=True)]
    return create_upload(format_delimited(rows))
