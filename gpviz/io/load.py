"""The public functions that load files into a `Dataset`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.core.phenotypes import Phenotypes
from gpviz.core.provenance import record_provenance
from gpviz.errors import InputError
from gpviz.io.assembly import assemble_dataset
from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.coding.not_markers import check_traits_among_markers
from gpviz.io.formats.memory import label_rows_by_index
from gpviz.io.genotypes import GENERIC_TABLE_FORMAT, IN_MEMORY_FORMAT, DetectedSource, detect_genotype_source
from gpviz.io.maps.marker_map import MAP_TOPIC, apply_map, read_map
from gpviz.io.phenotypes.line_tables import LineTables
from gpviz.io.phenotypes.phenotype_file import PhenotypeFile
from gpviz.io.questions import collect_questions, defer_questions
from gpviz.io.read_options import OPTION_SPECS, ReadOptions
from gpviz.io.sources import InputFile, apply_text_formats
from gpviz.messages import Note
from gpviz.prepare.align import add_candidates
from gpviz.prepare.filters import apply_filters

type ListOption = str | float | Sequence[str | float] | None

_INHERITED_OPTIONS = ("vcf_field", "vcf_records", "repeated_lines", "decimal")  # For a later batch, from the first.
# These describe one file, so a later batch is read both with and without each group.
_FILE_OPTION_GROUPS = (("coding", "missing_calls"), ("not_markers",), ("encoding", "separator", "header_row"))


@record_provenance
def load(
    genotypes: Any,
    *,
    map: Any = None,
    phenotypes: Any = None,
    groups: Any = None,
    pedigree: Any = None,
    id_column: str | None = None,
    group_column: str | None = None,
    env_column: str | None = None,
    block_column: str | None = None,
    subblock_column: str | None = None,
    year_column: str | None = None,
    row_column: str | None = None,
    col_column: str | None = None,
    ploidy: int | None = None,
    markers_in: str | None = None,
    coding: str | None = None,
    missing_calls: ListOption = None,
    not_markers: ListOption = None,
    vcf_field: str | None = None,
    vcf_records: str | None = None,
    repeated_lines: str | None = None,
    map_unit: str | None = None,
    match_ids: str | None = None,
    trait_columns: ListOption = None,
    extra_traits: ListOption = None,
    ignored_columns: ListOption = None,
    covariates: ListOption = None,
    factors: ListOption = None,
    se_column: ListOption = None,
    weight_column: ListOption = None,
    parent_columns: str | Sequence[str] | None = None,
    wide_traits: ListOption = None,
    missing_values: ListOption = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: ListOption = None,
    separator: ListOption = None,
    header_row: ListOption = None,
    response: str | None = None,
    group_effect: str | None = None,
    preset: str | None = None,
    min_maf: float | None = None,
    max_missing: float | None = None,
    filtered: bool = True,
) -> Dataset:
    """Read genotypes, join a map, phenotypes and groups to them by name, and filter the markers.

    Formats, separators and codings are detected, and the dataset's `receipt` records how each file was read. The
    options from `id_column` to `header_row` are needed only if a file is ambiguous, in which case one error lists all
    open questions with the options that answer them; see also `inspect_files`.
    In a `*_column` option, `"none"` uses no column. In the options for the trial design, `"rep+block"`
    combines two columns. [Data formats](formats.md) has the details.

    Parameters
    ----------
    genotypes : path, list of paths, pandas.DataFrame or numpy.ndarray
        A VCF, HapMap, PLINK, Flapjack, KASP, DArT, Illumina, Axiom or R/qtl file, or a table of numbers or letters. A
        file may be gzipped or zipped. A list holds the files of one PLINK set, or one file or set per chromosome.
    map : path or pandas.DataFrame, optional
        A table of marker, chromosome and position. It replaces any positions in `genotypes`.
    phenotypes : path, pandas.DataFrame or pandas.Series, optional
        Trait values, with one row per line or per plot, as delimited text, an xlsx workbook or a TASSEL file.
    groups : path, pandas.DataFrame, pandas.Series or mapping, optional
        The family or subpopulation of each line.
    pedigree : path or pandas.DataFrame, optional
        A table of each line and its two parents.
    id_column : str, optional
        The column of line IDs in the phenotypes or groups. By default, the column that holds the genotyped IDs.
    group_column : str, optional
        The column that holds the groups: in `groups` if supplied, and otherwise in the phenotypes or genotypes.
    env_column : str, optional
        The phenotype column that holds the environments.
    block_column : str, optional
        The phenotype column that holds the replicates or blocks.
    subblock_column : str, optional
        The phenotype column that holds the incomplete blocks within each replicate.
    year_column : str, optional
        The phenotype column that holds the years.
    row_column : str, optional
        The phenotype column that holds each plot's row in the field.
    col_column : str, optional
        The phenotype column that holds each plot's column in the field.
    ploidy : int, optional
        The number of alleles in a call, from 1 to 16. By default it is inferred from the genotypes.
    markers_in : {"rows", "columns"}, optional
        The orientation of a genotype table.
    coding : {"dosage", "centred", "proportion", "het-last"}, optional
        The coding of numeric genotypes: 0/1/2, -1/0/1, 0/0.5/1, or 0/1/2 with 2 as the heterozygote.
    missing_calls : str, number or list, optional
        Additional codes for a missing genotype call.
    not_markers : str or list of str, optional
        Rows or columns of a genotype table that hold no calls, or `"none"` if all are markers.
    vcf_field : {"GT", "DS", "AD"}, optional
        The VCF field to read. By default, the first of these that is present.
    vcf_records : {"passed", "all"}, optional
        The VCF records to keep. By default, those that passed the file's filters.
    repeated_lines : {"merge", "first", "drop"}, optional
        For an ID that is genotyped more than once: merge its samples, keep the first, or drop them all.
    map_unit : {"bp", "kb", "Mb", "cM"}, optional
        The unit of the marker positions.
    match_ids : {"exact", "loose"}, optional
        Whether IDs that differ only in case, punctuation, leading zeros or an affix added by software are kept
        separate or joined.
    trait_columns : str or list of str, optional
        The columns to read as traits. By default, all numeric columns whose heading does not mark them as labels.
    extra_traits : str or list of str, optional
        Columns to read as traits in addition to the detected ones, whatever their headings and values.
    ignored_columns : str or list of str, optional
        Phenotype columns to leave out.
    covariates : str or list of str, optional
        Phenotype columns to fit as fixed effects: a regression for numbers, and a factor for text.
    factors : str or list of str, optional
        Phenotype columns to fit as fixed factors, even if they hold numbers.
    se_column : str or list of str, optional
        The columns of standard errors, which weight the trait values. `"Yield=SE"` names a column's trait.
    weight_column : str or list of str, optional
        The columns of weights, which are inversely proportional to the error variances. `"Yield=w"` names a column's
        trait.
    parent_columns : pair of str, optional
        The two phenotype columns that hold the parents. If only the parents are genotyped, the records are hybrids.
    wide_traits : str or list of str, optional
        Traits with one column per environment: `"yield"` for `yield_E1`, `yield_E2` and so on, or `"yield=Ames+Boone"`.
    missing_values : str, number or list, optional
        Additional codes for a missing trait value. `"Height=99"` applies to one trait.
    decimal : {"point", "comma"}, optional
        The decimal mark of trait values and positions.
    sheet : str, optional
        The worksheet that holds the phenotypes.
    encoding : str or list of str, optional
        The encoding of all text files, by default UTF-8. `"phenotypes=utf-16"` applies to one file.
    separator : str or list of str, optional
        The separator of the phenotypes, or of the genotypes if there are none: `"comma"`, `"semicolon"`, `"tab"`,
        `"bar"`, `"space"` or the character itself. `"map=tab"` applies to another file.
    header_row : int, str or list, optional
        The row number of the header in the same file, from 1, or 0 if it has none. `"map=3"` applies to another file.
    response : {"blue", "blup"}, optional
        The line values that models are trained on. By default BLUEs, or BLUPs with `preset="ld-paper"`.
    group_effect : {"genetic", "environment", "none"}, optional
        The cause of a difference between groups that the markers do not explain.
    preset : {"ld-paper", "coverage-paper"}, optional
        A published set of filters; see `apply_filters`.
    min_maf : float, optional
        The minimum minor allele frequency of a marker. By default only monomorphic markers are dropped.
    max_missing : float, optional
        The maximum fraction of missing calls at a marker, by default 0.5.
    filtered : bool, default True
        If False, no filters are applied.

    Returns
    -------
    Dataset
        The genotypes, with the map, phenotypes and groups that were supplied.

    Raises
    ------
    InputError
        If a file cannot be read (such as `file_not_found`, `empty_file`, `not_utf8`, `truncated_file`,
        `unsupported_format`), is too large (`content_too_large`, `too_many_lines`, `too_many_markers`,
        `insufficient_memory`), does not match the genotypes (`no_matching_ids`), or is ambiguous (such as
        `ambiguous_orientation`, `ambiguous_map_unit`, `ambiguous_environment`, `ambiguous_missing_value`,
        `near_matching_ids`, `repeated_line_ids`). The error's `options` lists the options that resolve an ambiguity.

    Examples
    --------
    >>> from gpviz_data import FILES
    >>> data = gpviz.load(FILES / "genotypes.vcf", phenotypes=FILES / "phenotypes.csv")
    >>> data.ploidy
    2
    """
    options = ReadOptions(**{name: value for name, value in locals().items() if name in OPTION_SPECS})
    if isinstance(genotypes, np.ndarray):
        phenotypes = label_rows_by_index(phenotypes, genotypes, "trait")
        groups = label_rows_by_index(groups, genotypes, "group")
    genotypes, map, phenotypes, groups, pedigree = apply_text_formats(
        options, genotypes=genotypes, map=map, phenotypes=phenotypes, groups=groups, pedigree=pedigree
    )
    with collect_questions() as log:
        detected = detect_genotype_source(genotypes, map)
        phenotypes = detected.phenotypes if phenotypes is None else phenotypes
        data = _read_dataset(detected, map, LineTables.from_sources(phenotypes, groups, options, pedigree), options)
    options.check_applied(log.applied_options)
    is_ld_paper = str(preset).casefold() == "ld-paper"
    data = data.override_settings(options.response or ("blup" if is_ld_paper else None), options.group_effect)
    return apply_filters(data, preset=preset, min_maf=min_maf, max_missing=max_missing) if filtered else data


def load_batch(genotypes: Any, *, reference: Dataset, **options: Any) -> Dataset:
    """Read further lines without filters, using the marker names, ploidy and reading options of `reference`.

    Some options of `reference` may not apply to the batch, so the batch is read with and without them. The
    result whose mean dosages are closer to those of `reference` is returned.
    """
    reference_settings = next((call.settings for call in reference.history if call.name == load.__name__), {})
    inherited = {name: reference_settings.get(name) for name in _INHERITED_OPTIONS}
    inherited |= {"ploidy": reference.ploidy, "map_unit": "bp"}  # The batch's positions are unused, so any unit works.
    encodings = ReadOptions(encoding=reference_settings.get("encoding", ())).encoding
    inherited["encoding"] = [item for item in encodings if item.rpartition("=")[0] in ("", "genotypes")]
    variants: list[dict[str, Any]] = [{}]
    for names in _FILE_OPTION_GROUPS:
        if settings := {name: reference_settings[name] for name in names if reference_settings.get(name) is not None}:
            variants = [variant | settings for variant in variants] + variants
    batches, errors = [], []
    for variant in variants:
        read_options = ReadOptions.from_dict(inherited | variant | options)
        try:
            tables = LineTables.from_sources(None, None, read_options)
            with collect_questions() as log:
                (source,) = apply_text_formats(read_options, genotypes=genotypes)
                batch = _read_dataset(
                    detect_genotype_source(source), None, tables, read_options, reference.markers.index
                )
            ReadOptions.from_dict(options).check_applied(log.applied_options)
            batches.append(batch)
        except InputError as error:
            errors.append(error)
    if not batches:
        raise errors[0]
    return min(batches, key=lambda batch: _compute_dosage_distance(reference, batch))


def _compute_dosage_distance(first: Dataset, second: Dataset) -> float:
    """Return the mean absolute difference between the mean dosages at the shared markers."""
    first_means, second_means = (pd.Series(data.genotypes.stats.mean, data.markers.index) for data in (first, second))
    return float((first_means - second_means).abs().mean())


@record_provenance
def add_batch(
    data: Dataset, genotypes: Any, *, alleles: str | None = None, min_overlap: float = 0.0, **options: Any
) -> Dataset:
    """Read a further batch of genotyped lines, align it to `data` by marker name and allele, and append it.

    Swapped alleles and strands are recoded. If the batch has at least half of the markers, only the shared markers are
    kept. A batch with fewer is imputed up to the markers of `data`, as by `impute_genotypes`.

    Parameters
    ----------
    data : Dataset
        The dataset to extend.
    genotypes : path, list of paths, pandas.DataFrame or numpy.ndarray
        The new lines, in any format that `load` reads.
    alleles : {"same", "inferred"}, optional
        `"same"` trusts the allele names, or that tables of numbers count the same alleles. `"inferred"` recodes the
        markers that appear swapped. Required only if the batch's relatives in `data` suggest swapped alleles.
    min_overlap : float, default 0
        The minimum fraction of the markers of `data` that must be usable in the batch.
    **options
        Reading options of `load` for the genotypes, such as `markers_in`. They default to those that `data`
        was read with.

    Returns
    -------
    Dataset
        The lines of both batches. Its `receipt` records how the markers were aligned.

    Raises
    ------
    InputError
        `unknown_read_option` for an unknown keyword, and any error of `load`. Also if the batch has no new lines, has
        another ploidy, or shares too few markers with `data`.

    Examples
    --------
    >>> dosages = gpviz.simulate().genotypes.to_frame()
    >>> data = gpviz.load(dosages.iloc[:-10])
    >>> gpviz.add_batch(data, dosages.iloc[-10:]).n_lines - data.n_lines
    10
    """
    batch = load_batch(genotypes, reference=data, **options)
    return add_candidates(data, batch, alleles=alleles, min_overlap=min_overlap)


def load_phenotypes(source: Any, **options: Any) -> Phenotypes:
    """Read phenotypes without genotypes. `options` are the phenotype options of `load`."""
    return load_phenotypes_with_notes(source, **options)[0]


def load_phenotypes_with_notes(source: Any, **options: Any) -> tuple[Phenotypes, list[Note]]:
    """Return the result of `load_phenotypes`, and notes on how the file was read."""
    read_options = ReadOptions.from_dict(options)
    with collect_questions() as log:
        (source,) = apply_text_formats(read_options, phenotypes=source)
        file = PhenotypeFile.from_source(source, read_options.sheet)
        result = file.read_phenotypes(file.read_records(None, read_options), read_options)
    read_options.check_applied(log.applied_options)
    return result


def _read_dataset(
    detected: DetectedSource,
    map_source: Any,
    tables: LineTables,
    options: ReadOptions,
    reference_markers: Collection[str] = (),
) -> Dataset:
    """Read the genotypes and the map, and join `tables`. `reference_markers` are those of the first batch, if any."""
    marker_map = None
    with defer_questions():
        marker_map = None if map_source is None else read_map(map_source, options)
    known_markers = reference_markers if marker_map is None else marker_map.markers.index
    request = ReadRequest(options, known_markers, tables.collect_possible_ids, tables.get_line_groups)
    calls = detected.read(request)
    if marker_map is not None:
        calls = apply_map(calls, marker_map, options.match_ids)
    elif detected.map_file is not None:
        calls = _apply_accompanying_map(calls, detected.map_file, options)
    data = assemble_dataset(calls, detected.dataset_name, detected.label, options.repeated_lines)
    data = tables.join_to_dataset(data, calls)
    # A later batch keeps only the markers of the first, so a trait in it does no harm.
    is_generic_table = detected.format_name in (GENERIC_TABLE_FORMAT, IN_MEMORY_FORMAT)
    if is_generic_table and calls.numeric_coding and not len(reference_markers):
        check_traits_among_markers(data, calls.markers.index, options)
    return data


def _apply_accompanying_map(calls: Calls, map_file: InputFile, options: ReadOptions) -> Calls:
    """Apply a map that was not passed as `map`. An error in it becomes a note, so that the genotypes still load."""
    try:
        return apply_map(calls, read_map(map_file, options))
    except InputError as error:
        text = t"The map that accompanies the genotypes was not used. {error}"
        return replace(calls, notes=[*calls.notes, Note("map_not_used", MAP_TOPIC, text)])
