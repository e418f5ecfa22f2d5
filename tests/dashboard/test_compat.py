"""The patches of dependencies in `gpviz_dashboard.compat`."""

import holoviews as hv
import panel as pn
import panel_material_ui as pmui
import param
import pytest
from bokeh.core.property.descriptors import PropertyDescriptor
from bokeh.document import Document
from bokeh.models import ImportedStyleSheet
from bokeh.themes import Theme
from panel.util import edit_readonly

from gpviz.plots.style import apply_style
from gpviz_dashboard import compat
from gpviz_dashboard.frame.controls import control, set_options


def test_cached_defaults_equal_those_of_bokeh_and_are_overridden_by_a_theme():
    compat.cache_bokeh_defaults()
    first_plot, second_plot = (hv.render(apply_style(hv.Scatter([1, 2]))) for _ in range(2))
    scalar_count = 0
    for model in second_plot.references():
        for name in model.properties():
            descriptor = model.lookup(name)
            if isinstance(descriptor, PropertyDescriptor):
                expected = descriptor.property.themed_default(type(model), name, None)
                if expected is None or isinstance(expected, str | int | float):
                    assert descriptor.instance_default(model) == expected
                    scalar_count += 1
    assert scalar_count > 500
    assert not first_plot.references() & second_plot.references()
    Theme(json={"attrs": {"Plot": {"lod_factor": 77}}}).apply_to_model(first_plot)
    assert (first_plot.lod_factor, second_plot.lod_factor) == (77, 10)


def test_models_built_before_the_html_is_rendered_use_local_stylesheets():
    def list_external_urls(document):
        stylesheets = pn.Column().get_root(document).select({"type": ImportedStyleSheet})
        return [stylesheet.url for stylesheet in stylesheets if "://" in stylesheet.url]

    compat.use_local_stylesheets(patched_document := Document())
    assert list_external_urls(Document())
    assert not list_external_urls(patched_document)


@pytest.mark.parametrize("other_options", [{"Group A": "a"}, {"Group B": "b"}], ids=["same values", "other values"])
def test_the_browser_receives_the_new_label_of_an_unchanged_value(other_options):
    class Settings(param.Parameterized):
        lines = param.Selector(objects={"Group A": "a", "All (43)": "all"}, default="all")

    settings = Settings()
    model = control(settings.param.lines).get_root(Document())
    assert model.data.value == "All (43)"
    set_options(settings.param.lines, other_options | {"All (79)": "all"})
    assert (settings.lines, model.data.value) == ("all", "All (79)")


def test_a_page_without_busy_sync_ignores_activity_in_other_sessions():
    default_page, patched_page = pmui.Page(), pmui.Page()
    compat.disable_busy_sync(patched_page)
    patched_page.get_root()
    with edit_readonly(pn.state), pn.state.param.update(busy=True):
        assert (default_page.busy, patched_page.busy) == (True, False)
