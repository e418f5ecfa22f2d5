"""Rendering of a report as HTML. All text is escaped here, and the content security policy blocks every request."""

import base64
import json
from collections.abc import Mapping, Sequence
from datetime import date
from html import escape
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

import pandas as pd
from bokeh.embed import json_item
from bokeh.resources import Resources

from gpviz.core.dataset import Dataset
from gpviz.core.result import Result
from gpviz.errors import Unavailable
from gpviz.io.write import encode_csv, write_csv
from gpviz.messages import pluralize
from gpviz.metadata import VERSION
from gpviz.plots.registry import find_figure
from gpviz.plots.style import render_bokeh_plot
from gpviz.reporting.contents import ReportAnalysis
from gpviz.reporting.markup import render_details, render_markdown, render_notice, render_subset, render_table
from gpviz.runtime.progress import check_cancelled

_SCOPE_LABELS = ("Environment", "Group", "Selection index")


def render_document(
    data: Dataset,
    analyses: Sequence[ReportAnalysis],
    results: Sequence[Result | None],
    verdicts: Sequence[str],
    main_settings: Mapping[str, str],
) -> str:
    """Render the complete report. `results` and `verdicts` have one element for each of `analyses`."""
    plot_items: dict[str, Any] = {}
    sections = {"Summary": _render_summary(data, analyses, verdicts, main_settings)}
    for section, rows in groupby(zip(analyses, results, verdicts, strict=True), key=lambda row: row[0].section):
        cards = [_render_receipt(data)] if section == "Data" else []
        for analysis, result, verdict in rows:
            if analysis.heading:
                cards.append(f"<h3>{escape(analysis.heading)}</h3>")
            if result is None:
                cards.append(_render_warning(verdict))
            else:
                cards += [_render_figure(result, name, plot_items) for name in analysis.figure_names]
        sections[section] = f'<div class="grid">{"".join(cards)}</div>'
    sections["Settings"] = _render_settings(data, results, main_settings)
    return Template(Path(__file__).with_name("template.html").read_text(encoding="utf-8")).substitute(
        title=escape(data.label),
        byline=f"gpviz {VERSION} · seed {escape(main_settings['Seed'])} · {date.today():%Y-%m-%d}",
        counts=_render_counts(data),
        links="".join(f'<a href="#part-{index}">{title}</a>' for index, title in enumerate(sections)),
        sections="".join(
            f'<section id="part-{index}"><h2>{title}</h2>{body}</section>'
            for index, (title, body) in enumerate(sections.items())
        ),
        library="\n".join(Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw),
        plots=json.dumps(plot_items, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _render_counts(data: Dataset) -> str:
    counts = {"lines": data.n_lines, "phenotyped": data.phenotyped.sum(), "markers": data.n_markers}
    counts[pluralize(len(data.traits), "trait")] = len(data.traits)
    return "".join(f"<div><b>{count:,}</b>{label}</div>" for label, count in counts.items())


def _render_warning(text: str) -> str:
    return render_notice(text, "warning")


def _render_code(title: str, code: str) -> str:
    return render_details(title, f"<pre>{escape(code)}</pre>")


def _render_definition_list(fragments_by_term: Mapping[str, list[str]]) -> str:
    """Render each term, which is escaped, with its HTML fragments, which are not."""
    items = (f"<dt>{escape(term)}</dt><dd>{''.join(fragments)}</dd>" for term, fragments in fragments_by_term.items())
    return f"<dl>{''.join(items)}</dl>"


def _render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _render_summary(
    data: Dataset, analyses: Sequence[ReportAnalysis], verdicts: Sequence[str], main_settings: Mapping[str, str]
) -> str:
    """Render the scope of the report, the verdict of each analysis by section, and the receipt's warnings."""
    paragraphs = {label: [_render_paragraph(text)] for label, text in main_settings.items() if label in _SCOPE_LABELS}
    for analysis, verdict in zip(analyses, verdicts, strict=True):
        text = verdict if analysis.heading in verdict else f"{analysis.heading}: {verdict}"
        paragraphs.setdefault(analysis.section, []).append(_render_paragraph(text))
    if warnings := [note for note in data.receipt.notes if note.is_warning]:
        paragraphs["Warnings"] = [_render_warning(f"{note.topic}: {note.text}") for note in warnings]
    return f'<div class="card">{_render_definition_list(paragraphs)}</div>'


def _render_receipt(data: Dataset) -> str:
    paragraphs: dict[str, list[str]] = {}
    for note in data.receipt.list_entries():
        render_note = _render_warning if note.is_warning else _render_paragraph
        paragraphs.setdefault(note.topic, []).append(render_note(note.text))
    heading = "<h4>Receipt: what was read, and what was dropped</h4>"
    return f'<div class="card wide" id="receipt">{heading}{_render_definition_list(paragraphs)}</div>'


def _render_settings(data: Dataset, results: Sequence[Result | None], main_settings: Mapping[str, str]) -> str:
    """Render `main_settings`, followed by all arguments of each distinct call that produced `data` and `results`."""
    settings = {**main_settings, "gpviz version": VERSION, "Data fingerprint": data.fingerprint}
    paragraphs = {label: [_render_paragraph(text)] for label, text in settings.items()}
    calls = [*data.history, *(result.history[-1] for result in results if result is not None)]
    call_texts = dict.fromkeys(
        f"{call.name}({', '.join(f'{name}={value!r}' for name, value in call.settings.items())})" for call in calls
    )
    details = _render_code("All settings of each step", "\n".join(call_texts))
    return f'<div class="card">{_render_definition_list(paragraphs)}{details}</div>'


def _render_figure(result: Result, name: str, plot_items: dict[str, Any]) -> str:
    """Render the card of the figure `name` and add its Bokeh JSON to `plot_items`. Return "" if it is unavailable."""
    check_cancelled()
    figure = find_figure(result, name)
    try:
        element, sentence = figure.plot(result), figure.get_sentence(result)
    except Unavailable:
        return ""
    if isinstance(element, pd.DataFrame):
        css_classes, body = "card wide", render_table(element) + _render_csv_link(figure.get_table(result), name)
    else:
        bokeh_figure = render_bokeh_plot(element).state
        plot_items[element_id := f"plot-{len(plot_items)}"] = json_item(bokeh_figure)
        css_classes = "card"
        body = f'<div class="plot" id="{element_id}" style="min-height:{bokeh_figure.height or 0}px"></div>'
    details = render_details("How this is computed", render_markdown(figure.method))
    details += _render_code("Show Python", f"{result.code}\nresult.plot({name!r})")
    return (
        f'<figure class="{css_classes}" data-figure="{name}"><h4>{escape(figure.title)}</h4>'
        f"{render_subset(figure.describe_subset(result))}{_render_paragraph(sentence)}{body}"
        f'<p class="hint">{escape(figure.key)}</p><div class="details">{details}</div></figure>'
    )


def _render_csv_link(table: pd.DataFrame, name: str) -> str:
    """Render a link that downloads `table` from a data URL as `name`.csv."""
    content = base64.b64encode(encode_csv(write_csv(table))).decode()
    link = f'<a download="{name}.csv" href="data:text/csv;base64,{content}">Download all {len(table):,} rows as CSV</a>'
    return f'<p class="hint">{link}</p>'
