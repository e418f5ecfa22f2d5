"""Flapjack genotype files: a row of marker names, then one row of calls per line. The map is a separate file."""

from dataclasses import replace

from gpviz.io.calls import Calls, ReadRequest
from gpviz.io.formats.matrix import read_layout
from gpviz.io.formats.matrix_layout import LETTER_CODING, Layout
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.tables.headings import normalize_heading
from gpviz.io.tables.table import Table
from gpviz.io.tables.values import is_number


def recognises(table: Table) -> bool:
    return any(normalize_heading(row[0]) == "fjfilegenotype" for row in table.top_rows[: table.data_start])


def read(table: Table, request: ReadRequest) -> Calls:
    """Read the calls. A number names an allele, unless `coding` says that the file holds dosages."""
    layout = Layout("Flapjack", 0, [0], "columns")
    options, texts = request.options, set(layout.sample_calls(table))
    is_numeric = all(map(is_number, texts))
    if is_numeric and not options.coding and ({"0", "1", "2"} <= texts or "-1" in texts) and not options.missing_calls:
        choices = [Choice("centred" if "-1" in texts else "dosage", "they are dosages")]
        choices.append(Choice("-1" if "-1" in texts else "0", "the others are alleles", "missing_calls"))
        evidence = t"The calls {sorted(texts):items} in '{table.name}' could be allele names or dosages."
        ask_question(Question("coding", choices, evidence, code="alleles_or_dosages"))
    elif not (is_numeric and options.coding) and not any("." in text and is_number(text) for text in texts):

        def expand_homozygote(text: str) -> str:
            return f"{text}/{text}" if text.isdigit() and text not in options.missing_call_codes else text

        layout = replace(layout, coding=LETTER_CODING, translate_call=expand_homozygote)
    return read_layout(table, layout, request)
