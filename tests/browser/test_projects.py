"""A tab keeps its work over a reload, a dropped connection and a restart, and saves and opens it."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import gpviz
from gpviz_dashboard.pages import PAGES
from gpviz_data import FILES
from tests.browser.driver import start_server

PANEL_FILES = [FILES / "genotypes.vcf", FILES / "phenotypes.csv"]
# Returns the values of the visible controls, the titles and sentences of the cards, and the summary of the data.
GET_VIEW_SCRIPT = "nodes => nodes.map(node => node.type === 'checkbox' ? node.checked : node.value ?? node.innerText)"
VIEW_SELECTOR = ", ".join(
    f"{selector}:visible" for selector in ("[class*=param-] input", "textarea", "[role=combobox]", "[data-figure]")
)


def get_summary(tab):
    return tab.page.locator(".hint", has_text="lines ×").first


def read_view(tab):
    tab.wait_until_idle()
    return [get_summary(tab).inner_text(), *tab.page.locator(VIEW_SELECTOR).evaluate_all(GET_VIEW_SCRIPT)]


def reload_tab(tab):
    tab.page.reload()
    tab.page.locator(".MuiToggleButton-root:visible").first.wait_for()
    return tab.wait_until_idle()


def upload_panel(tab):
    tab.open_section("Your files").upload_files("Choose your files", PANEL_FILES)
    expect(tab.page.get_by_text("All pages now show it")).to_be_visible()
    return tab


def exclude_lines(tab):
    """Open Training sets, and exclude the first two lines of its list. Return their IDs."""
    rows = tab.open_page("Training sets").get_card("chosen-lines").locator("[data-line]")
    line_ids = [rows.nth(index).get_attribute("data-line") for index in range(2)]
    id_input = tab.select_option("exclude", "A list of IDs").get_control("exclude_ids", "textarea")
    id_input.fill("\n".join(line_ids))
    id_input.blur()
    expect(tab.get_card("chosen-lines").locator(f'[data-line="{line_ids[0]}"]')).to_have_count(0)
    return line_ids


def open_project(tab, content):
    tab.upload_files("Open project", {"a.gpviz": content})


def read_views(tab, page_labels, is_every_section):
    views = {}
    for label in page_labels:
        views[label] = read_view(tab.open_page(label))
        buttons = tab.page.locator(".MuiToggleButton-root:visible")
        open_name = buttons.and_(tab.page.locator('[aria-pressed="true"]')).first.text_content()
        other_names = [name for name in buttons.all_text_contents() if name != open_name and is_every_section]
        for name in [*other_names, open_name] if other_names else []:
            views[label, name] = read_view(tab.open_section(name))
    return views


@pytest.mark.parametrize("is_full", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_pages_are_the_same_after_a_reload_and_after_save_and_open(tab, is_full):
    upload_panel(tab.open()).open_section("Filters").fill_input("min_maf", "0,15")
    line_ids = exclude_lines(tab)
    tab.open_page("Selection").select_option("traits", "Height").fill_input("size", 7)
    page_labels = [entry.label for entry in PAGES] if is_full else ["Data", "Training sets", "Selection"]
    expected = read_views(tab, page_labels, is_full)
    assert "0.15" in expected["Data"]
    assert "\n".join(line_ids) in expected["Training sets"]
    assert line_ids[0] not in tab.page.url

    assert read_views(reload_tab(tab), page_labels, is_full) == expected
    assert tab.page.evaluate("sessionStorage['gpviz:key']") not in tab.page.url

    content = tab.download_file(tab.page.get_by_role("button", name="Save project")).read_bytes()
    example_view = read_view(tab.open(page="selection", size=3))
    open_project(tab, content[:-99])
    expect(tab.page.locator(".notice.error")).to_be_visible()
    assert read_view(tab) == example_view
    open_project(tab, content)
    expect(get_summary(tab)).to_have_text(expected["Data"][0])
    assert read_views(tab, page_labels, is_full) == expected


@pytest.mark.slow
def test_a_batch_and_a_filter_survive_new_files_and_leaving_asks_first(tab):
    upload_panel(tab.open()).upload_files("Choose new genotypes", [FILES / "candidates.vcf"])
    expect(tab.page.locator(".project-item:visible")).to_have_count(1)
    unfiltered_summary = get_summary(tab).inner_text()
    tab.open_section("Filters").fill_input("min_maf", 0.2).open_section("Your files")
    expect(get_summary(tab)).not_to_have_text(unfiltered_summary)
    expected = get_summary(tab).inner_text()

    tab.upload_files("Choose your files", [FILES / "groups.csv"])
    code = tab.page.locator("pre", has_text="groups.csv")
    expect(code).to_contain_text("min_maf=0.2")
    tab.get_control("group_effect", ".MuiFormControl-root").click()
    tab.page.locator(".MuiMenuItem-root:visible").last.click()
    expect(code).to_contain_text("group_effect=")
    expect(code).to_contain_text("add_batch")
    expect(get_summary(tab)).to_have_text(expected)

    dialog_types = []
    tab.page.once("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    expect(reload_tab(tab).page.get_by_role("heading", name="groups.csv")).to_be_visible()
    assert dialog_types == ["beforeunload"]


@pytest.mark.slow
def test_a_link_names_an_inferred_group(open_tab, tmp_path):
    data = replace(gpviz.simulate(n_lines=120, n_markers=600, subpopulations=2, fst=0.3), user_groups=None)
    with start_server(gpviz.save_project(data, tmp_path / "a.gpviz")) as server:
        tab = open_tab(server).open(page="training", targets="group:Group 2")
        assert tab.page.get_by_text("The link sets").count() == 0
        expect(tab.get_menu("targets")).to_have_text("Group 2")
        assert tab.get_error_code("chosen-lines") is None
        tab.page.goto("about:blank")


@pytest.mark.slow
def test_selection_keeps_its_settings_after_a_filter_and_offers_a_saved_set(tab):
    tab.open(page="structure").draw_lasso("pca", [(0.2, 0.1), (0.9, 0.1), (0.9, 0.8), (0.2, 0.8)])
    tab.get_control("set_name").press_sequentially("Elite <b>")
    tab.click_button("Save as set").open_page("Selection").get_control("among", ".MuiFormControl-root").click()
    tab.page.locator(".MuiMenuItem-root:visible", has_text="Set: Elite <b>").click()
    previous_label = tab.wait_until_idle().fill_input("size", 7).get_menu("among").inner_text()
    previous_summary = get_summary(tab).inner_text()
    tab.open_page("Data").open_section("Filters").fill_input("min_distance", 0.2)
    expect(get_summary(tab)).not_to_have_text(previous_summary)
    tab.open_page("Selection")
    expect(tab.get_control("size")).to_have_value("7")
    expect(tab.get_menu("among")).to_contain_text("Set: Elite <b>")
    expect(tab.get_menu("among")).not_to_have_text(previous_label)


@pytest.mark.slow
def test_a_number_out_of_range_is_rejected_and_a_double_click_starts_a_run(tab):
    tab.open(section="Filters").open_section("Simulator").fill_input("missing", 5)
    expect(tab.page.locator(".param-missing .MuiFormHelperText-root")).to_contain_text("0.9")
    expect(tab.get_control("missing")).to_have_attribute("aria-invalid", "true")
    expect(tab.get_control("missing")).not_to_have_value("0.9")

    tab.open(page="accuracy", repeats=100, models='["rkhs","gblup"]', folds=20)
    run_button = tab.page.locator(".run-button button:visible")
    run_button.click()
    expect(run_button).to_have_text("Cancel")
    run_button.dispatch_event("click", {"detail": 2})  # The second click of a double click.
    expect(tab.page.locator("progress:visible").first).to_be_visible()
    assert tab.page.get_by_text("Cancelled.").count() == 0
    run_button.click()


@pytest.mark.slow
def test_the_tab_reconnects_after_a_dropped_connection(open_tab, example_server):
    tab, sockets = open_tab(example_server), []
    tab.page.route_web_socket("**/ws*", lambda socket: sockets.append((socket, socket.connect_to_server())))
    exclude_lines(upload_panel(tab.open()))
    expected = read_view(tab)
    with tab.page.expect_event("load"):
        for socket in sockets[0]:
            socket.close()
    tab.get_card("chosen-lines").wait_for()
    assert read_view(tab) == expected


@pytest.mark.slow
def test_settings_return_after_a_restart_once_the_data_is_loaded(open_tab):
    with start_server() as server:
        tab = upload_panel(open_tab(server).open())
        exclude_lines(tab.open_section("Filters").fill_input("min_maf", 0.2))
        expected = read_view(tab)
    with start_server(port=int(server.url.rpartition(":")[2])):
        expect(tab.page.get_by_text("does not have the data")).to_be_visible()
        tab.errors.clear()  # Those of the requests that failed while the server was down.
        upload_panel(tab.wait_until_idle().open_page("Data"))
        expect(get_summary(tab)).to_have_text(expected[0])
        assert read_view(tab.open_page("Training sets")) == expected
        tab.page.goto("about:blank")


@pytest.mark.slow
def test_compare_methods_states_its_constraints_and_every_card_follows_the_view_bar(tab):
    query = {"methods": '["r","u"]', "sizes": "[20,30]", "realizations": 2, "n_groups": 2}
    tab.open(page="training", section="Compare methods", exclude="list", **query)
    id_input = tab.get_control("exclude_ids", "textarea")
    id_input.fill("L001")
    id_input.blur()
    expect(tab.get_card("method-ranking").locator("[data-figure]")).to_contain_text(re.compile("exclud", re.I))
    figures = ["ability-by-size", "method-ranking", "method-by-model", "design-observed"]
    for parameter, label, names in (
        ("shown_size", "30", [*figures, "ability-in-groups"]),
        ("measure", "Within groups", figures),
    ):
        previous_texts = {name: tab.wait_until_idle().get_card_text(name) for name in names}
        tab.select_option(parameter, label)
        for name, previous_text in previous_texts.items():
            expect(tab.get_card(name).locator("[data-figure]")).not_to_have_text(previous_text, use_inner_text=True)
