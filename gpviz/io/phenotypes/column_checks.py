"""Checks of the roles that phenotype columns were given. They look at the values, so they hold for any heading."""

import re
from collections.abc import Mapping, Sequence
from string.templatelib import Template

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.phenotypes.trial_layout import TrialLayout, encode_levels
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import NO_COLUMN, ReadOptions, is_no_column
from gpviz.io.tables import headings
from gpviz.io.tables.values import is_missing, is_number

_MIN_RECORDS = 20
_MIN_RECORDS_PER_LEVEL = 3
_MAX_FACTOR_LEVELS = 12
_MAX_SCORE = 10
_MIN_COUNT_RATIO = 0.6  # Of a factor's rarest level to its most frequent, which allows for lost records.
_MAX_CHECK_FRACTION = 0.25  # Up to this fraction of the records may be checks that repeat within an environment.
_MIN_LOG_ODDS = 10  # Against a measurement showing a pattern by chance.
_MIN_RELATIVE_RANGE = 0.01  # Measurements vary by more than this fraction of its size.
_MIN_EXPLAINED_FRACTION = 0.2
_MIN_LABEL_FRACTION = 0.5  # For a column with many levels, such as the origin, which explains some of any trait.
_MIN_EFFECT_SCORE = 6  # The standardized chi-squared statistic of a column's effect.
_PRECISION_WORD = re.compile(r"se|sd|sed|ee|pev|std.*|standard.*|err(|or|o|ore|eur)|variance|reliability")


def find_crossed_factor(records: TextRecords, layout: TrialLayout, values: pd.DataFrame) -> str | None:
    """Return a column of which every line has each level once in every block, and which affects another trait.

    Neither a measurement nor a subsample number does both, so the column divides the environments.
    """
    if "block" not in layout.frame:
        return None
    plots = layout.encode_roles("line", "year", "environment", "block", "subblock")
    for column in (
        records.cells.columns.difference(layout.source_columns, sort=False) if plots.max() * 1.8 < len(plots) else ()
    ):
        levels = encode_levels(records.cells[column])
        is_crossed = _is_index(levels, plots) and levels.max() < np.median(np.bincount(plots))
        if is_crossed and _find_explained_trait(levels, layout, values.drop(columns=column, errors="ignore"), None):
            return str(column)
    return None


def check_traits(
    records: TextRecords, layout: TrialLayout, values: pd.DataFrame, groups: IntArray | None
) -> tuple[list[str], list[str]]:
    """Ask about each column of `values` that does not behave like a measurement.

    Return those columns, and separately those that may name the environments, which `check_unused_columns` asks about.
    """
    plots = layout.encode_roles("line", "year", "environment", "block", "subblock")
    strata = {"environment": layout.encode_roles("year", "environment"), "line": layout.encode_roles("line")}
    if "parent1" in layout.frame:
        strata["family"] = layout.encode_roles("parent1", "parent2")
    if groups is not None:
        strata["group"] = groups
    doubtful_columns, index_columns, plot_sizes = [], [], np.bincount(plots)[plots]
    for column in values:
        numbers, file_name = values[column].to_numpy(), records.table.name
        choices = [Choice(column, "it is a trait"), Choice(column, "it is a label", "ignored_columns")]
        has_value = np.isfinite(numbers)
        is_numbering = has_value.all() and not (numbers % 1).any() and np.unique(numbers).size <= plot_sizes.max()
        if (
            is_numbering
            and "environment" not in layout.frame
            and np.median(plot_sizes) > 1
            and _is_index(encode_levels(numbers), plots)
        ):
            index_columns.append(column)
            continue
        strata_with_value = {name: codes[has_value] for name, codes in strata.items()}
        if finding := _describe_anomaly(numbers[has_value], strata_with_value, plots[has_value]):
            if np.unique(numbers[has_value]).size <= len(numbers) / _MIN_RECORDS_PER_LEVEL:
                choices += _list_factor_choices(column, layout)
            choices.append(Choice(column, "it is a numeric covariate", "covariates"))
        elif values.shape[1] > 1 and any(map(_PRECISION_WORD.fullmatch, headings.split_words(column))):
            finding = t"may describe the precision of another trait"
            choices.append(Choice(column, "it holds standard errors", "se_column"))
        else:
            continue
        evidence = t"Column '{column}' of '{file_name}' {finding}."
        ask_question(Question("extra_traits", choices, evidence, code="ambiguous_trait"))
        doubtful_columns.append(column)
    return doubtful_columns, index_columns


def _describe_anomaly(numbers: FloatArray, strata: Mapping[str, IntArray], plots: IntArray) -> Template | None:
    """Describe a pattern in the non-missing `numbers` that a measurement would not have, or return None."""
    codes, levels = pd.factorize(numbers, sort=True)
    counts = np.bincount(codes)
    record_count, level_count = len(numbers), len(levels)
    if record_count < _MIN_RECORDS or level_count < 2:
        return None
    log_tie_probability = np.log(np.sum((counts / record_count) ** 2))
    for name, stratum_codes in strata.items():
        stratum_count = np.count_nonzero(np.bincount(stratum_codes))
        is_unlikely = (stratum_count - record_count) * log_tie_probability > _MIN_LOG_ODDS
        if is_unlikely and _is_constant_within(codes, stratum_codes):
            return t"is constant within each {name}"
    is_few = level_count <= min(_MAX_FACTOR_LEVELS, record_count / _MIN_RECORDS_PER_LEVEL)
    # A score or count may be nearly balanced by chance.
    is_score_scale = np.isin(levels, np.arange(_MAX_SCORE + 1)).all() or (np.diff(levels) == 1).all()
    is_even = np.ptp(counts) <= 1 or (not is_score_scale and counts.min() >= _MIN_COUNT_RATIO * counts.max())
    if is_few and is_even:
        return t"has {level_count} values that split the records evenly"
    repeat_count = record_count - np.count_nonzero(np.bincount(plots))
    if is_few and repeat_count * np.log1p(-np.exp(log_tie_probability)) < -_MIN_LOG_ODDS and _is_index(codes, plots):
        return t"has {level_count} values that tell apart the records of each line"
    if (levels % 1).any() or levels[0] < 0:
        return None
    gaps = np.diff(levels).astype(np.int64)
    # A measurement that fills its range this densely would have ties within an environment.
    sizes = np.bincount(strata["environment"])
    expected_tie_count = sizes @ (sizes - 1) / 2 * np.mean(gaps == 1) / level_count
    if expected_tie_count > _MIN_LOG_ODDS - 1 and _is_index(codes, strata["environment"]):
        return t"numbers the records"
    if level_count > record_count / 2:
        return None
    if np.ptp(levels) < _MIN_RELATIVE_RANGE * levels[0]:
        return t"repeats integers within {_MIN_RELATIVE_RANGE:.0%} of each other, as IDs and dates do"
    is_sparse = np.median(gaps) >= 3 * np.gcd.reduce(gaps) and np.ptp(gaps) > 1
    is_irregular = np.mean(np.abs(gaps - gaps.min()) <= 1) < 0.5
    if levels[0] > 100 and is_sparse and is_irregular:
        return t"repeats {level_count} scattered integers, as IDs do"
    return None


def check_unused_columns(
    records: TextRecords,
    layout: TrialLayout,
    values: pd.DataFrame,
    columns: Sequence[str],
    groups: IntArray | None,
    options: ReadOptions,
) -> None:
    """Ask about each of the unused `columns` that separates a line's records or explains much of a trait."""
    file_name, has_environment = records.table.name, "environment" in layout.frame
    lines = layout.encode_roles("line")
    plots = layout.encode_roles("line", "year", "environment", *(["block", "subblock"] if has_environment else []))
    has_repeats = np.mean(np.bincount(plots)[plots] > 1) > (_MAX_CHECK_FRACTION if has_environment else 0)
    for column in columns:
        cells = records.cells[column]
        labels = [label for label in cells.unique() if not is_missing(label)]
        is_filled = cells.isin(labels).to_numpy()
        if not 1 < len(labels) <= max(len(cells) / _MIN_RECORDS_PER_LEVEL, 2) or is_filled.mean() <= 0.5:
            continue  # Neither an ID nor a column of remarks is a factor.
        levels, key = encode_levels(cells), headings.normalize_heading(column)
        choices = [*_list_factor_choices(column, layout), Choice(column, "it has no effect", "ignored_columns")]
        is_line_label = _is_constant_within(levels[is_filled], lines[is_filled])
        is_site = key in (*headings.ENVIRONMENT, *headings.TRIAL, *headings.LOCATION, *headings.YEAR)
        if is_no_column(options.env_column) and (is_site or not is_line_label):
            continue
        is_numeric = all(map(is_number, labels))
        separates_records = has_repeats and not _is_constant_within(levels[is_filled], plots[is_filled])
        is_label = not is_numeric or (
            len(labels) <= np.bincount(plots).max() and _is_index(levels, _add_blocks(layout, plots))
        )
        if options.env_column is None and separates_records and is_label:
            evidence = t"A line's records in '{file_name}' differ in '{column}' ({labels:items 3})."
            code = "ambiguous_environment_factor" if has_environment else "ambiguous_environment"
        elif options.env_column is None and is_site and not has_environment and is_line_label:
            evidence = t"Each line has one '{column}' in '{file_name}'. It could be a trial whose effect is removed, "
            evidence += t"or the line's origin, or a trial for which the values are already adjusted."
            code = "ambiguous_trial_or_origin"
        elif key not in (*headings.GROUP, "fid", "column1") and (
            effect := _find_explained_trait(levels, layout, values, groups)
        ):
            trait, fraction = effect
            evidence = t"Column '{column}' of '{file_name}' is not used, but explains {fraction:.0%} of the variance "
            evidence += t"of '{trait}'."
            code = "unused_column_with_effect"
        else:
            continue
        if is_line_label:
            choices.append(Choice(column, "it names genetic groups", "group_column"))
        if not has_environment and code != "unused_column_with_effect":
            choices.append(Choice(NO_COLUMN, "all records are from one environment"))
        if is_numeric and not is_site:
            choices.append(Choice(column, "it is a trait", "extra_traits"))
        ask_question(Question("env_column", choices, evidence, code=code))


def _add_blocks(layout: TrialLayout, plots: IntArray) -> IntArray:
    return encode_levels(plots, layout.encode_roles("block", "subblock"))


def _list_factor_choices(column: str, layout: TrialLayout) -> list[Choice]:
    env_columns = layout.columns_by_role.get("environment", [])
    meaning = "it divides the environments" if env_columns else "it names the environments"
    choices = [Choice("+".join([*env_columns, column]), meaning, "env_column")]
    if "block" not in layout.frame:
        choices.append(Choice(column, "it names the blocks", "block_column"))
    return [*choices, Choice(column, "it is a fixed factor, such as a tester", "factors")]


def _is_constant_within(levels: IntArray, strata: IntArray) -> bool:
    stratum_levels = np.zeros(strata.max() + 1, dtype=levels.dtype)
    stratum_levels[strata] = levels
    return bool((stratum_levels[strata] == levels).all())


def _is_index(levels: IntArray, plots: IntArray) -> bool:
    """Return True if several records share a value of `plots`, and no two of those share a level."""
    return len(pd.unique(plots)) < len(plots) == encode_levels(plots, levels).max() + 1


def _find_explained_trait(
    levels: IntArray, layout: TrialLayout, values: pd.DataFrame, groups: IntArray | None
) -> tuple[str, float] | None:
    """Return the trait of which `levels` explain most, beyond the design and `groups`, and the adjusted R².

    Return None unless that is large and clearly beyond chance.
    """
    lines, effects = layout.encode_roles("line"), {}
    strata = layout.encode_roles("year", "environment", "block")
    if _is_constant_within(levels, strata) or (groups is not None and _is_constant_within(levels, groups)):
        return None
    is_line_label = _is_constant_within(levels, lines)
    for trait, column in values.items():
        has_value = column.notna().to_numpy()
        if has_value.sum() < _MIN_RECORDS:
            continue
        residuals = _center_within(column.to_numpy()[has_value], strata[has_value])
        codes, used_count = levels[has_value], len(pd.unique(strata[has_value]))
        if groups is not None:
            residuals = _center_within(residuals, groups[has_value])
        if is_line_label:  # The records of one line are not independent.
            first_rows = np.unique(lines[has_value], return_index=True)[1]
            residuals = (residuals - _center_within(residuals, lines[has_value]))[first_rows]
            residuals, codes, used_count = residuals - residuals.mean(), codes[first_rows], 1
        effect_df, total_df = len(pd.unique(codes)) - 1, len(codes) - used_count
        total, error = residuals @ residuals, np.sum(_center_within(residuals, codes) ** 2)
        if not 0 < effect_df < total_df / 2 or total <= 1e-12 * np.nansum(column**2):
            continue
        error_variance = max(error / (total_df - effect_df), 1e-12 * total)
        fraction = 1 - error_variance * total_df / total
        score = ((total - error) / error_variance - effect_df) / np.sqrt(2 * effect_df)
        min_fraction = _MIN_EXPLAINED_FRACTION if effect_df < _MAX_FACTOR_LEVELS else _MIN_LABEL_FRACTION
        if fraction >= min_fraction and score >= _MIN_EFFECT_SCORE:
            effects[str(trait)] = float(fraction)
    return max(effects.items(), key=lambda item: item[1], default=None)


def _center_within(numbers: FloatArray, strata: IntArray) -> FloatArray:
    return numbers - (np.bincount(strata, numbers) / np.maximum(np.bincount(strata), 1))[strata]
