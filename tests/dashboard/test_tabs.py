"""The projects that a server keeps for its tabs, and the privacy of their results."""

import gc
import weakref
from dataclasses import replace

import pytest

import gpviz
from gpviz.io.sources import Upload
from gpviz.runtime import cache
from gpviz_dashboard.apps import create_page
from gpviz_dashboard.frame.controls import control
from gpviz_dashboard.project_bar import ProjectBar
from gpviz_dashboard.store import Origin, Store
from gpviz_dashboard.tab_registry import TabRegistry
from gpviz_data import FILES
from tests.dashboard.support import get_header_html
from tests.support import simulate_panel


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_DISK_LATENCY_SECONDS", -1)  # Every public result is then written to disk.
    monkeypatch.setattr(cache, "_active_cache", cache.Cache(tmp_path, memory_bytes=2**28, disk_bytes=2**28))
    return cache.get_active_cache()


def close_session(registry, store):
    key = registry.register_store(store)
    registry.release_store(key)
    store.close()
    return key


def test_uploads_reach_no_disk_and_leave_memory_when_they_expire(empty_cache, tmp_path):
    data_page = create_page("data", simulate_panel(), section="Your files")
    store, now = data_page.store, [0]
    data_page.open()
    public_files, public_keys = set(tmp_path.rglob("*")), set(empty_cache.memory)
    data_page.file_form.add_uploads(
        [Upload(name, (FILES / name).read_bytes()) for name in ("genotypes.vcf", "plots.csv")]
    )
    with gpviz.workers(2):
        _ = create_page("accuracy", store, repeats=1, transforms=["base"]).result
    assert set(empty_cache.memory) > public_keys
    assert set(tmp_path.rglob("*")) == public_files

    registry, data_ref = TabRegistry(60, 2**30, lambda: now[0]), weakref.ref(store.project.source)
    close_session(registry, store)
    for now[0], is_kept in ((59, True), (61, False)):
        registry.evict_states()
        gc.collect()
        assert (data_ref() is not None, set(empty_cache.memory) > public_keys) == (is_kept, is_kept)

    _ = create_page("structure", simulate_panel(n_lines=30)).result
    assert set(tmp_path.rglob("*")) > public_files


def test_only_its_key_returns_a_project_and_the_oldest_is_evicted_first():
    registry, panels = TabRegistry(60, 500_000), [simulate_panel(n_lines=20 + index) for index in range(3)]
    keys = [close_session(registry, Store(data, Origin(is_private=True))) for data in panels]
    assert [registry.take_state(key) for key in ("", keys[2][:-1], keys[0])] == [None] * 3
    assert [registry.take_state(key).project.data for key in keys[1:]] == panels[1:]


def test_opening_a_project_replaces_the_settings_and_a_damaged_one_changes_nothing(tmp_path):
    saved_page = create_page("training", simulate_panel(), size=12, exclude="list", exclude_ids="L1")
    saved_page.store.save_line_set("Checks", ["L2", "L3", "absent"])
    saved_page.include = "set:Checks"
    content = gpviz.save_project(saved_page.store.project, tmp_path / "a.gpviz").read_bytes()

    page = create_page("training", simulate_panel(n_lines=30), method="r")
    other_page, bar = create_page("selection", page.store, family_cap=2), ProjectBar(page.store)
    previous_project = page.store.project
    bar.open_project([Upload("a.gpviz", content[:-1])])
    assert (bar.open_activity.error.code, page.store.project) == ("damaged_project", previous_project)
    bar.open_project([Upload("a.gpviz", content)])
    assert (page.size, page.method, other_page.family_cap) == (12, "best", 0)
    assert (page.result.settings["include"], page.result.settings["exclude"]) == (["L2", "L3"], ["L1"])


def test_a_named_set_is_a_population_and_show_python_reproduces_it():
    page = create_page("accuracy", data := simulate_panel(), repeats=1, transforms=["base"])
    page.store.save_line_set("Elite", data.line_ids[:40])
    page.population = "set:Elite"
    expected = gpviz.cv(gpviz.subset(data, data.line_ids[:40]), repeats=1, folds=page.folds).table["ability"]
    assert page.result.table["ability"].tolist() == pytest.approx(expected.tolist())
    exec(page.result.code, namespace := {"data": data})
    assert namespace["result"].table["ability"].tolist() == pytest.approx(expected.tolist())
    assert page.result.data_label == namespace["result"].data_label and "Set: Elite" in page.result.data_label
    page.update_settings(section="Learning schemes", target_population="set:Elite")
    assert (page.result.settings["population"], page.result.table["scheme"].nunique()) == ("Set: Elite", 2)


def test_a_named_set_keeps_the_effect_of_the_groups_that_it_spans():
    data = replace(simulate_panel(groups=2), group_effect="environment")
    page = create_page("accuracy", data, repeats=1, transforms=["base"])
    page.store.save_line_set("Elite", line_ids := data.line_ids[data.lines.groupby("group").cumcount() < 20])
    page.population = "set:Elite"
    expected = gpviz.cv(gpviz.subset(data, line_ids), repeats=1, folds=page.folds).table["ability"]
    assert page.result.table["ability"].tolist() == pytest.approx(expected.tolist())
    assert "set:Elite" not in page.param.target_population.objects


def test_the_cards_of_compare_methods_follow_the_size_and_the_measure():
    data = simulate_panel()
    settings = {"methods": ["r", "u"], "sizes": [10, 20], "realizations": 2, "section": "Compare methods"}
    page = create_page("training", data, **settings)
    page.store.n_groups = 2
    page.open()
    for setting, changed_count in (({"shown_size": 20}, 5), ({"measure": "within_groups"}, 4)):
        page.wait()
        previous_headers = list(map(get_header_html, page.figures))
        page.update_settings(**setting)
        page.wait()
        headers = list(map(get_header_html, page.figures))
        assert sum(map(str.__ne__, headers, previous_headers, strict=True)) >= changed_count, headers
        assert not any("unexpected" in header for header in headers)


def test_selection_keeps_its_settings_and_shows_the_new_count_after_a_step():
    page = create_page("selection", data := simulate_panel(), size=7)
    page.store.save_line_set("Elite", data.line_ids[:20])
    page.among, menu = "set:Elite", control(page.param.among)
    page.store.update_project(page.store.project.set_step("exclude", lines=list(data.line_ids[:2])))
    assert (page.size, page.among, menu.options["Set: Elite (18)"]) == (7, "set:Elite", "set:Elite")
