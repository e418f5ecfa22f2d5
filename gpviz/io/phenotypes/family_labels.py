"""A check for numeric parent or family IDs among the traits: full sibs share them, but differ in a measurement."""

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.genotypes import Genotypes
from gpviz.io.phenotypes.records import TextRecords
from gpviz.io.questions import Choice, Question, ask_question

_MIN_LINES = 20
_MIN_LINES_PER_LEVEL = 2
_MAX_QUERY_LINES = 200
_MAX_MARKERS = 2000
_MIN_KAPPA = 0.7  # Cohen's kappa between the values of the lines and those of their closest relatives.
_MIN_EFFECTIVE_LEVELS = 2.5  # Relatives also share a binary trait that one gene controls.


def check_family_labels(records: TextRecords, values: pd.DataFrame, genotypes: Genotypes) -> list[str]:
    """Ask about the integer columns of `values` that most lines share with their closest relative, and return them."""
    labels = _select_line_labels(records, values, genotypes)
    effective_levels = {
        column: 1 / (labels[column].value_counts(normalize=True) ** 2).sum() for column in labels.columns
    }
    if max(effective_levels.values(), default=0) < _MIN_EFFECTIVE_LEVELS:
        return []
    step = len(labels) // _MAX_QUERY_LINES + 1
    similarities = _compute_similarities(genotypes, labels.index, step)
    columns = []
    for column, level_count in effective_levels.items():
        numbers = labels[column].to_numpy()
        relative_indices = np.where(np.isnan(numbers), -np.inf, similarities).argmax(axis=1)
        is_shared = (numbers[::step] == numbers[relative_indices])[~np.isnan(numbers[::step])]
        if len(is_shared) >= _MIN_LINES and (level_count * is_shared.mean() - 1) / (level_count - 1) >= _MIN_KAPPA:
            columns.append(column)
    if all(effective_levels[column] < _MIN_EFFECTIVE_LEVELS for column in columns):
        return []
    value = columns[0] if len(columns) == 1 else tuple(columns)
    choices = [Choice(value, "they are trait values"), Choice(value, "they are labels", "ignored_columns")]
    if len(columns) == 1:
        choices.append(Choice(value, "they name the families", "group_column"))
    elif len(columns) == 2:
        choices.append(Choice(value, "they name the parents", "parent_columns"))
    file_name = records.table.name
    evidence = t"In '{file_name}', most lines have the same integers in {columns:items} as their closest relative in "
    evidence += t"the genotypes, as full sibs do for parent or family IDs."
    ask_question(Question("extra_traits", choices, evidence, code="ambiguous_trait"))
    return columns


def _select_line_labels(records: TextRecords, values: pd.DataFrame, genotypes: Genotypes) -> pd.DataFrame:
    """Return the columns that hold one integer per line and repeat it between lines, in the order of `genotypes`."""
    by_line = values.loc[:, ~(values % 1 > 0).any()].groupby(records.line_ids)
    labels = by_line.first().loc[:, (by_line.nunique() <= 1).all()]
    labels = labels.reindex(genotypes.line_ids)
    level_counts, line_counts = labels.nunique(), labels.count()
    is_repeated = (level_counts > 1) & (level_counts * _MIN_LINES_PER_LEVEL <= line_counts)
    return labels.loc[:, is_repeated & (line_counts >= _MIN_LINES)].dropna(how="all")


def _compute_similarities(genotypes: Genotypes, line_ids: pd.Index, step: int) -> FloatArray:
    """Return the similarity of every `step`-th of `line_ids` to all of them, with -inf for a line and itself."""
    sample = genotypes.take_subset(
        lines=genotypes.locate_lines(line_ids),
        markers=np.arange(0, genotypes.n_markers, genotypes.n_markers // _MAX_MARKERS + 1),
    )
    query_indices = np.arange(0, len(line_ids), step)
    products, sum_squares = np.zeros((len(query_indices), len(line_ids))), np.zeros(len(line_ids))
    for _, block in sample.iter_blocks():
        products += block[query_indices] @ block.T
        sum_squares += (block**2).sum(axis=1)
    similarities = products / np.sqrt(sum_squares).clip(1e-9)
    similarities[np.arange(len(query_indices)), query_indices] = -np.inf
    return similarities
