"""User-supplied names that resemble markup, templates or formulas are displayed literally on every page."""

import csv
import io
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import gpviz
from gpviz.plots.registry import find_figure
from gpviz_dashboard.pages import PAGES
from tests.browser.sections import iter_sections, list_visible_figures
from tests.dashboard.support import run_figure_code
from tests.support import simulate_panel

PREFIX = """=$$a$$<u>"'{0}@{x}:material/home:"""  # Axes truncate long labels, so the TeX part comes first.
FILE_PREFIX = PREFIX.replace("/", "")
TRAIT, GROUP = f"{PREFIX}yield", f"{PREFIX}G1"

# Returns the text of every name that was interpreted as HTML, as an icon or as TeX.
_FIND_INTERPRETED_NAMES_SCRIPT = """() => {
    const listElements = root => [...root.querySelectorAll("*")]
        .flatMap(element => [element, ...(element.shadowRoot ? listElements(element.shadowRoot) : [])])
    const markupElements = listElements(document)
        .filter(element => element.matches("u") || (element.matches("span") && element.textContent == "home"))
    const texViews = [...Bokeh.index.all_views()].filter(view => view.model.type == "TeX")
    return [...markupElements.map(element => element.parentNode.textContent), ...texViews.map(view => view.model.text)]
}"""
# Returns the screen coordinates of the center of one glyph for each layer in `card` that has a tooltip.
_FIND_HOVER_POINTS_SCRIPT = """card => {
    const isInside = node => node && (node === card || isInside(node.parentNode ?? node.host))
    const views = [...Bokeh.index.all_views()].filter(view => view.el && isInside(view.el))
    return views.filter(view => view.canvas_view && view.tool_views).flatMap(plot => {
        const origin = plot.canvas_view.el.getBoundingClientRect(), {hcenter, vcenter} = plot.frame.bbox
        const hoverTools = [...plot.tool_views.values()].filter(tool => tool.model.type == "HoverTool")
        return hoverTools.flatMap(tool => tool.computed_renderers).map(renderer => {
            const {glyph} = plot.views.get_one(renderer), row = Math.floor(glyph.data_size / 2)
            const [x, y] = glyph.model.type == "Image" ? [hcenter, vcenter] : glyph.scenterxy(row, hcenter, vcenter)
            return [origin.x + x, origin.y + y]
        }).filter(point => point.every(Number.isFinite))
    })
}"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows does not allow these file names")


def build_prefixed_files():
    """Return the bytes of four CSV files by file name, in which every name starts with `PREFIX`."""
    panel = simulate_panel(48, 80, groups=2)
    markers = panel.markers[["chromosome", "position"]].astype({"chromosome": str, "position": int})
    markers["chromosome"] = PREFIX + markers["chromosome"]
    rng, values = np.random.default_rng(0), panel.phenotypes.values.set_axis(panel.line_ids)
    values["y"] += 3 * panel.genotypes.to_frame()["m10"]  # A QTL, so that the table of loci is not empty.
    values = values.rename(columns={"y": "yield"}).add_prefix(PREFIX)
    positions = {"row": np.arange(48) // 8 + 1, "column": np.arange(48) % 8 + 1}
    plots = pd.concat(
        (values + rng.normal(0, 0.3, values.shape)).assign(environment=f"{PREFIX}E{number}", **positions)
        for number in (1, 2)
    )
    tables = {
        "genotypes": panel.genotypes.to_frame().astype(int).add_prefix(PREFIX).rename_axis("line"),
        "map": markers.rename(columns={"position": "bp"}).rename_axis("marker"),
        "phenotypes": plots.rename_axis("line"),
        "groups": (PREFIX + panel.groups.astype(str)).to_frame("group").rename_axis("line"),
    }
    return {
        f"{FILE_PREFIX}{role}.csv": table.rename(index=lambda name: PREFIX + name).to_csv().encode()
        for role, table in tables.items()
    }


def get_open_menu_text(tab):
    return tab.page.get_by_role("listbox").inner_text().replace("\N{WORD JOINER}", "")


def find_interpreted_names(tab):
    return tab.page.evaluate(_FIND_INTERPRETED_NAMES_SCRIPT)


def check_page(tab, page_name, figure, expected_text):
    """Open `page_name`, and assert that `figure` displays `expected_text` and that no name is interpreted."""
    tab.page.get_by_role("tab", name=PAGES[page_name].label).click()
    expect(tab.get_card(figure)).to_contain_text(expected_text)
    assert find_interpreted_names(tab.wait_until_idle()) == [], page_name
    assert tab.page.locator(".notice.error:visible").all_inner_texts() == []


def read_tooltips(tab, card):
    """Hover over each layer of the plot in `card`, and return the text of all tooltips."""
    for plot in card.locator(".bk-events:visible").all():
        plot.scroll_into_view_if_needed()  # Also waits until the layout is stable.
    texts = []
    for x, y in card.evaluate(_FIND_HOVER_POINTS_SCRIPT):
        for x_offset in (0, 0.5, 0, 0.5, 0):  # A plot ignores pointer events while it is being laid out.
            tab.page.mouse.move(x + x_offset, y, steps=2)
            if tooltip_texts := tab.page.locator(".bk-tooltip-content:visible").all_inner_texts():
                break
            tab.wait_until_idle()
        texts += tooltip_texts
        assert find_interpreted_names(tab) == []
    return " ".join(texts)


@pytest.fixture
def uploaded_tab(tab, tmp_path, monkeypatch):
    """A tab with the prefixed files uploaded. They are also in the working directory, for the Show Python code."""
    monkeypatch.chdir(tmp_path)
    files = build_prefixed_files()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    tab.open(page="data").open_section("Your files")
    tab.upload_files("Choose your files", files)
    expect(tab.page.get_by_text("All pages now show it")).to_contain_text("48 lines")
    return tab


def test_names_are_escaped_in_the_first_section_of_each_page(uploaded_tab):
    tab, page = uploaded_tab, uploaded_tab.page
    expect(page.get_by_role("heading", name=f"Phenotypes: {FILE_PREFIX}phenotypes.csv")).to_be_visible()
    expect(page.locator("th:visible", has_text=TRAIT)).to_have_count(1)
    tab.get_menu("env_column").click()
    assert TRAIT in get_open_menu_text(tab)
    page.keyboard.press("Escape")
    tab.upload_files("Choose your files", {f"{FILE_PREFIX}.vcf": b"\0\1\2"})
    expect(page.locator(".notice.error:visible")).to_contain_text(f"{FILE_PREFIX}.vcf")

    check_page(tab, "linkage", "ld-decay", GROUP)
    expect(tab.get_card("half-decay")).to_contain_text(f"chromosome {PREFIX}")
    tab.get_menu("chromosome").click()
    assert f"{PREFIX}2" in get_open_menu_text(tab)
    page.locator(".MuiMenuItem-root:visible").last.click()
    card = tab.get_card("ld-decay")
    expect(card.locator("pre")).to_contain_text("chromosome=")
    expect(card.locator(".bk-label").first).to_have_text(GROUP)
    csv_path = tab.download_csv("ld-decay")
    assert set(pd.read_csv(csv_path)["chromosome"]) == {f"'{PREFIX}2"}

    exec(card.locator("pre").text_content(), namespace := {})
    curves = namespace["result"].select_chromosome(namespace["result"].curves, f"{PREFIX}2")
    assert gpviz.write_csv(curves) == csv_path.read_bytes().decode()

    check_page(tab, "structure", "line-groups", f"{PREFIX}L1")
    tab.get_card("pca").locator("canvas").first.wait_for()
    tooltip_text = read_tooltips(tab, tab.get_card("pca"))
    assert f"{PREFIX}L" in tooltip_text and f"{PREFIX}G" in tooltip_text

    check_page(tab, "training", "chosen-lines", GROUP)
    check_page(tab, "accuracy", "abilities", TRAIT)
    check_page(tab, "architecture", "manhattan", TRAIT)
    check_page(tab, "selection", "shortlist", f"{PREFIX}L")


def check_export(tab, figure):
    """Assert that the Show Python code of `figure` reproduces its CSV, and that no CSV cell is a formula."""
    result, options = run_figure_code(tab.get_card(figure).locator("pre").last.text_content())
    csv_text = tab.download_csv(figure).read_bytes().decode()
    assert csv_text == gpviz.write_csv(find_figure(result, figure).get_table(result, **options)), figure
    assert not [cell for row in csv.reader(io.StringIO(csv_text)) for cell in row if cell.startswith("=")], figure


def check_menus(tab, checked_labels):
    """Check each visible menu that is not in `checked_labels`, and add it. Return how many list prefixed names."""
    prefixed_menu_count = 0
    for menu in tab.page.locator(".MuiFormControl-root:visible:has([role=combobox])").all():
        if (label := menu.locator("label").text_content()) not in checked_labels:
            checked_labels.add(label)
            menu.click(position={"x": menu.bounding_box()["width"] - 16, "y": 20})  # On the arrow, not on a chip.
            prefixed_menu_count += PREFIX in get_open_menu_text(tab)
            assert find_interpreted_names(tab) == [], label
            tab.close_menu()
    return prefixed_menu_count


@pytest.mark.slow
def test_names_are_escaped_in_every_section_menu_tooltip_export_and_message_and_in_the_report(uploaded_tab, tmp_path):
    tab, page = uploaded_tab, uploaded_tab.page
    tooltip_figures, header_figures = set(), set()  # The figures with a prefixed name in a tooltip or a table header.
    for entry in PAGES:
        checked_labels, prefixed_menu_count = set(), 0
        page.get_by_role("tab", name=entry.label).click()
        expect(page.get_by_role("heading", name=entry.load().question)).to_be_visible()
        tab.wait_until_idle()
        for section, _was_cancelled in iter_sections(tab, max_seconds=5):
            assert page.locator(".notice.error:visible").all_inner_texts() == [], section
            assert find_interpreted_names(tab) == [], section
            prefixed_menu_count += check_menus(tab, checked_labels)
            for figure in list_visible_figures(tab):
                card = tab.get_card(figure)
                if card.locator(".notice").count():
                    continue
                tooltip_text = read_tooltips(tab, card)
                assert "???" not in tooltip_text, (figure, tooltip_text)
                assert tooltip_text.count("=$$a") == tooltip_text.count(PREFIX), (figure, tooltip_text)
                if PREFIX in tooltip_text:
                    tooltip_figures.add(figure)
                if PREFIX in "".join(card.get_by_role("columnheader").all_text_contents()):
                    header_figures.add(figure)
                check_export(tab, figure)
        assert prefixed_menu_count or entry.name == "structure", entry.name
    expected_figures = {"line-values", "field-map", "ld-decay", "kinship", "fst", "manhattan", "observed", "trade-off"}
    assert tooltip_figures >= expected_figures
    assert header_figures >= {"shortlist", "all-ranked"}

    unknown_id = f"{PREFIX}unknown"
    tab.upload_files("Lists of line IDs", {f"{FILE_PREFIX}.txt": unknown_id.encode()})
    expect(page.locator(".notice.error:visible")).to_contain_text("=$$a$$<u>")
    tab.open_page("Training sets").open_section("Choose")
    tab.select_option("include", "A list of IDs").fill_input("include_ids", unknown_id)
    expect(tab.get_card("training-set").locator(".notice.error")).to_contain_text(unknown_id)
    assert find_interpreted_names(tab) == []

    tab.open_page("Selection").open_section("Shortlist").click_button("Make report")
    download_path = tab.download_file(page.get_by_role("button", name="Download report"))
    tab.open_report(download_path.copy(tmp_path / "report.html"))
    expect(page.locator("#receipt")).to_contain_text(f"{FILE_PREFIX}genotypes.csv")
    expect(page.locator("[data-figure=shortlist] th", has_text=TRAIT)).to_have_count(1)
    assert sum(PREFIX in read_tooltips(tab, card) for card in page.locator("figure:has(canvas)").all()) > 8
    for code in page.locator("figure pre").all_text_contents():
        assert repr(f"{FILE_PREFIX}genotypes.csv") in code
        compile(code, "report", "exec")
