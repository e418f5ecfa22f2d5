"""Uniformly styled widgets that are bound to a page's parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz_dashboard.compat import disable_debounce, escape_label, watch_option_labels

_NO_SPINNER_STYLE = {"& .MuiInputAdornment-root": {"display": "none"}, "& input": {"py": "6px", "pl": "14px"}}


def get_widget_options(widget_type: Any, name: str) -> dict[str, Any]:
    """Return the options that all controls share. The CSS class `param-NAME` identifies one whatever its label."""
    options: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (4, 0), "css_classes": [f"param-{name}"]}
    if widget_type is pmui.MultiChoice:
        options["visual_size"] = "small"
    elif "size" in widget_type.param:
        options["size"] = "small"
    return options


def control(parameter: param.Parameter, widget_type: Any = None, **options: Any) -> Any:
    """Create a widget that is bound to `parameter` and labelled with its `label`. `options` go to the widget.

    `widget_type` defaults to a menu for a selector, a switch for a boolean, a slider for a number with `softbounds` or
    a `step`, and an input for any other number or string. A slider reports on release, unless `throttled=False`.
    """
    widget_type = widget_type or _select_widget_type(parameter)
    defaults = get_widget_options(widget_type, parameter.name.lstrip("_")) | {"description": ""}
    if widget_type in (pmui.IntSlider, pmui.FloatSlider, pmui.DiscreteSlider):
        defaults.update(throttled=True, margin=(0, 8))
    options = defaults | options
    if widget_type in (pmui.IntInput, pmui.FloatInput):
        return _create_number_input(parameter, widget_type, options)
    widget = widget_type.from_param(parameter, **options)
    if widget_type is pmui.Select:
        watch_option_labels(parameter, widget)
    if options.get("throttled", True):
        disable_debounce(widget)
    return widget


def _select_widget_type(parameter: param.Parameter) -> type:
    if isinstance(parameter, param.ListSelector):
        return pmui.MultiChoice
    if isinstance(parameter, param.Selector):
        return pmui.Select
    if isinstance(parameter, param.Boolean):
        return pmui.Switch
    if isinstance(parameter, param.Number):
        is_slider = parameter.softbounds is not None or parameter.step is not None
        if isinstance(parameter, param.Integer):
            return pmui.IntSlider if is_slider else pmui.IntInput
        return pmui.FloatSlider if is_slider else pmui.FloatInput
    return pmui.TextInput


def _create_number_input(parameter: param.Number, widget_type: Any, options: dict[str, Any]) -> Any:
    """Create an input that rejects a value outside the bounds of `parameter`, and a blank unless None is valid."""
    owner, name = parameter.owner, parameter.name
    defaults = {"label": parameter.label, "step": parameter.step or widget_type.step}
    widget = widget_type(**defaults | options, value=getattr(owner, name))
    if widget_type is pmui.FloatInput:
        widget.css_classes = [*widget.css_classes, "decimal-input"]

    def handle_input(event: param.parameterized.Event) -> None:
        if event.new == getattr(owner, name):
            return
        is_rejected = event.new is not None and parameter.crop_to_bounds(event.new) != event.new
        if not is_rejected and (event.new is not None or parameter.allow_None):
            owner.param.update({name: event.new})
        message = f"{event.new:g} is not {_format_bounds(parameter)}." if is_rejected else ""
        widget.param.update(value=getattr(owner, name), error_state=is_rejected, helper_text=message)

    def show_value(_: Any) -> None:
        widget.param.update(value=getattr(owner, name), error_state=False, helper_text="")

    widget.param.watch(handle_input, "value")
    owner.param.watch(show_value, name)
    return widget


def _format_bounds(parameter: param.Number) -> str:
    start, end = parameter.bounds
    if start is None or end is None:
        return f"at most {end:,}" if start is None else f"at least {start:,}"
    return f"between {start:,} and {end:,}"


def create_control_row(*parameters: param.Parameter, **options: Any) -> pn.Row:
    """Create a row, with `options`, of one control for each of `parameters`. Three or more get no spinners."""
    style = {"sx": _NO_SPINNER_STYLE} if len(parameters) > 2 else {}
    widgets = (control(parameter, margin=0, min_width=0, **style) for parameter in parameters)
    return pn.Row(*widgets, sizing_mode="stretch_width", margin=(4, 0), styles={"gap": "6px"}, **options)


def set_options(parameter: param.Selector, options: Mapping[str, Any] | Iterable[Any], default: Any = None) -> None:
    """Replace the choices of `parameter` with `options`, which are values or a mapping of label to value.

    The current value is kept if it is among `options`. Otherwise it becomes `default`, or else the first option.
    """
    items = options.items() if isinstance(options, Mapping) else ((str(option), option) for option in options)
    choices_by_label = {escape_label(label): choice for label, choice in items}
    choices, value = list(choices_by_label.values()), getattr(parameter.owner, parameter.name)
    if isinstance(parameter, param.ListSelector):
        value = [item for item in value or [] if item in choices] or list(default or [])
    elif value not in choices:
        value = default if default in choices else next(iter(choices), None)
    parameter.check_on_set = False
    parameter.objects = choices_by_label
    if choices or isinstance(parameter, param.ListSelector):
        setattr(parameter.owner, parameter.name, value)
        parameter.check_on_set = True
    else:
        parameter.check_on_set = parameter.allow_None = True
        setattr(parameter.owner, parameter.name, None)
