"""The contents of the HTML report, and its error handling."""

import base64
import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import gpviz
from gpviz.core.phenotypes import Phenotypes
from gpviz.plots.registry import find_figure
from tests.support import build_dataset, raises_code, simulate_panel

MARKUP_NAME = "</script><i>'\"$x @{y} {z}"


class ParsedDocument(HTMLParser):
    """The start tags, visible text and scripts of an HTML document."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.scripts = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem:
            self.scripts.append(data)
        else:
            self.text += f" {data}"

    def list_attribute_values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_report_is_self_contained_and_escapes_user_text(tmp_path):
    data = simulate_panel(50, 120, groups=2)
    values = data.phenotypes.values.set_axis(data.line_ids).rename(columns={"y": MARKUP_NAME})
    phenotypes = Phenotypes.from_lines(values[:40])
    data = replace(data, name=MARKUP_NAME, phenotypes=phenotypes, user_groups=data.user_groups + MARKUP_NAME)
    index_options = {"weights": {MARKUP_NAME: -1}, "size": 3}
    report = gpviz.report(data, tmp_path / "report.html", **index_options, seed=41, repeats=2)
    document = ParsedDocument((tmp_path / "report.html").read_text(encoding="utf-8"))

    receipt_texts = [note.text for note in data.receipt.list_entries()]
    settings_texts = ["seed 41", "repeats=2", gpviz.__version__, f"{MARKUP_NAME} (simulated)", f"lower {MARKUP_NAME}"]
    for text in (*report.table["verdict"], *receipt_texts, *settings_texts):
        assert text in document.text
    figure_names = set(document.list_attribute_values("data-figure"))
    assert {"shortlist", "predictions", "abilities", "pca", "ld-decay", "manhattan"} <= figure_names
    assert "i" not in dict(document.tags) and not document.list_attribute_values("src")
    links = document.list_attribute_values("href")
    assert all(link.startswith(("#", "data:")) for link in links)
    plot_items = next(json.loads(script) for script in document.scripts if script.startswith('{"plot-'))
    assert set(plot_items) == {name for name in document.list_attribute_values("id") if name.startswith("plot-")}
    encoded_csv = next(link for link in links if link.startswith("data:text/csv")).partition(",")[2]
    assert base64.b64decode(encoded_csv).decode() == gpviz.write_csv(gpviz.shortlist(data, **index_options).table)


@pytest.mark.parametrize("traits", [None, {"y": [1.0, 2, 4], "constant": [1.0, 1, 1]}])
def test_unavailable_analysis_is_replaced_by_its_error_message(traits):
    data = build_dataset(np.random.default_rng(0).binomial(2, 0.5, (3, 30)), traits=traits, chromosomes=0)
    report = gpviz.report(data)
    document = ParsedDocument(report.html())
    assert "pca" in document.list_attribute_values("data-figure") and "Shortlist" not in document.text
    assert ("Predictions" in document.text) == (traits is not None)
    with raises_code("no_marker_map") as map_error:
        gpviz.ld_decay(data)
    assert str(map_error.value) in document.text
    if traits is not None:
        with pytest.raises(gpviz.Unavailable) as trait_error:
            gpviz.predict(data, traits="constant")
        assert str(trait_error.value) in document.text


@pytest.mark.parametrize(
    ("file_name", "options", "code"),
    [
        ("traits.csv", {}, "not_an_html_file"),
        ("absent/report.html", {}, "invalid_output_path"),
        ("report.html", {"traits": "colour"}, "unknown_name"),
        ("report.html", {"candidates": ["Z9"]}, "unknown_line_ids"),
        ("report.html", {"folds": 1}, "invalid_integer"),
        ("report.html", {"size": 3}, "shortlist_needs_weights"),
    ],
)
def test_invalid_argument_stops_report_without_writing(tmp_path, file_name, options, code):
    (existing_path := tmp_path / "traits.csv").write_text("original content")
    with raises_code(code):
        gpviz.report(simulate_panel(), tmp_path / file_name, **options)
    assert list(tmp_path.iterdir()) == [existing_path] and existing_path.read_text() == "original content"


def test_report_states_its_environment_and_index():
    data = gpviz.simulate(n_lines=40, n_markers=100, environments=2)
    environment = data.environments()[1]
    index_options = {"weights": {"trait1": -2.5}, "at_most": {"trait1": 9999}, "size": 3}
    report = gpviz.report(data, environment=environment, **index_options, repeats=1)
    assert report.main_settings["Environment"] == environment
    assert all(text in report.main_settings["Selection index"] for text in ("trait1 -2.5", "9999"))
    for analysis, result in zip(report.analyses, report.results, strict=True):
        if analysis.section in ("Shortlist", "Predictions", "Accuracy", "Trait architecture"):
            assert environment in find_figure(result).describe_subset(result), analysis.section
