"""Export of figures as SVG, PDF and PNG."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure as Canvas
from PIL import Image

import gpviz
from gpviz.cli.main import main
from gpviz.plots.export.axes import configure_axis, draw_renderers
from gpviz.plots.export.document import export_figure
from gpviz.plots.figure import define_figure
from gpviz.plots.highlight import SELECTION_COLOR
from gpviz.plots.registry import find_figure
from gpviz.plots.style import PALETTE, render_bokeh_plot
from tests.support import raises_code, simulate_panel

DATA = simulate_panel(40, 300, groups=2)


def read_svg_texts(path):
    return ["".join(element.itertext()) for element in ElementTree.parse(path).findall(".//{*}text")]


def test_svg_has_the_title_subset_and_key_as_text(tmp_path):
    gpviz.ld_decay(DATA, n_pairs=3000).save_figure(tmp_path / "decay.svg", chromosome="2")
    texts, figure = read_svg_texts(tmp_path / "decay.svg"), find_figure(gpviz.ld_decay(DATA, n_pairs=3000))
    assert {figure.title, "G1", "G2", "LD (r²)"} <= set(texts)
    assert any(DATA.label in text and "Chromosome: 2" in text for text in texts)
    assert figure.key in " ".join(texts)


def test_names_stay_text(tmp_path):
    names = ["$x^2$ <b>&", "_Épeautre"]
    data = replace(DATA, user_groups=pd.Series(np.resize(names, DATA.n_lines), DATA.line_ids))
    gpviz.pca(data).save_figure(tmp_path / "pca.svg")
    assert set(names) <= set(read_svg_texts(tmp_path / "pca.svg"))


@pytest.mark.parametrize(("width", "millimetres"), [("column", 85), ("page", 175)])
def test_png_is_white_and_has_300_dpi_at_the_printed_width(tmp_path, width, millimetres):
    gpviz.pca(DATA).save_figure(tmp_path / "scree.png", "scree", width=width)
    with Image.open(tmp_path / "scree.png") as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert image.width == pytest.approx(millimetres / 25.4 * 300, abs=1)
        assert image.getpixel((0, 0)) == (255, 255, 255, 255)


def test_pdf_embeds_its_font_and_has_the_printed_width(tmp_path):
    gpviz.kinship(DATA).save_figure(tmp_path / "kinship.PDF", width="column")
    content = (tmp_path / "kinship.PDF").read_bytes()
    assert b"/FontFile2" in content
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == pytest.approx(85 / 25.4 * 72)


def test_points_have_the_positions_and_colors_of_the_result():
    result, axes = gpviz.pca(DATA), Canvas().add_subplot()
    plot = render_bokeh_plot(find_figure(result).plot(result)).state
    draw_renderers(axes, plot, 1)
    configure_axis(axes, plot, "x")
    [points], expected = axes.collections, result.table.sort_values("group", kind="stable")
    np.testing.assert_allclose(points.get_offsets(), expected[["PC1", "PC2"]])
    assert list(map(to_hex, points.get_facecolors())) == [PALETTE[code].lower() for code in expected["group"].cat.codes]
    assert axes.get_xlim() == (plot.x_range.start, plot.x_range.end)


def test_selected_lines_are_outlined():
    result = gpviz.pca(DATA)
    content = export_figure(result, find_figure(result), "svg", "page", {}, DATA.line_ids[:3]).decode()
    assert content.count(f"stroke: {SELECTION_COLOR.lower()}") >= 3
    assert "Selected lines" in content


@pytest.mark.parametrize(
    "element",
    [
        hv.HeatMap([("a", "x", 1.0), ("b", "y", 2.0)]),
        hv.Bars([("a", 1.0), ("b", 2.0)]),
        hv.Curve([(0, 1), (1, 2)]) * hv.ErrorBars([(0, 1, 0.1)]) * hv.Slope(1, 0) * hv.Text(0.5, 1.5, "label"),
        hv.Path([[(0, 0), (1, 1)]]) * hv.HLines([0.5]) * hv.VLines([0.5]),
    ],
    ids=["heat_map", "bars", "annotations", "paths"],
)
def test_an_external_figure_is_exported(element):
    figure = define_figure(gpviz.Result, "external", title="External", method="")(lambda result: element)
    assert b"External" in export_figure(gpviz.Result(table=pd.DataFrame()), figure, "svg", "column", {})


@pytest.mark.parametrize(
    ("file_name", "arguments", "code"),
    [
        ("pca.jpg", {}, "unsupported_figure_format"),
        ("pca.pdf", {"name": "line-groups"}, "figure_is_table"),
        ("pca.pdf", {"name": "volcano"}, "unknown_name"),
        ("pca.pdf", {"width": "poster"}, "unknown_name"),
    ],
)
def test_an_invalid_request_writes_nothing(tmp_path, file_name, arguments, code):
    with raises_code(code):
        gpviz.pca(DATA).save_figure(tmp_path / file_name, **arguments)
    assert not (tmp_path / file_name).exists()


def test_a_command_writes_its_figure_and_a_csv_that_excel_reads_as_utf8(tmp_path):
    calls = np.random.default_rng(0).integers(0, 3, (20, 60))
    pd.DataFrame(calls, pd.Index([f"Blé{index}" for index in range(20)], name="line")).add_prefix("m").to_csv(
        genotypes_path := tmp_path / "calls.csv"
    )
    command = ["design", str(genotypes_path), "--size", "5", "--out", str(tmp_path / "set.csv"), "--figure"]
    assert main([*command, str(tmp_path / "set.gif")]) == 2
    assert not (tmp_path / "set.csv").exists()
    assert main([*command, str(tmp_path / "set.svg")]) == 0
    assert "PC1 of IBS" in read_svg_texts(tmp_path / "set.svg")
    assert (tmp_path / "set.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(tmp_path / "set.csv")["line"].str.startswith("Blé").all()
