"""Formatting of each `Option` in an error or note as the label of the control that sets it."""

from collections.abc import Mapping

import param

from gpviz.io.read_options import OPTION_LABELS
from gpviz.messages import Option, format_keyword

# The labels of controls that affect every page.
_SHARED_LABELS = {"n_groups": "Groups"}


def format_control_reference(label: str, value: object) -> str:
    """Return a reference to the control `label`, with `value` unless that is None or True."""
    if value is None or value is True:
        return f"“{label}”"
    return f"“{label}” switched off" if value is False else f"'{value}' under “{label}”"


def format_shared_option(option: Option) -> str:
    """Spell `option` as the label of a read option or another shared control, or as a keyword if it has no control."""
    label = OPTION_LABELS.get(option.name) or _SHARED_LABELS.get(option.name)
    return format_keyword(option) if label is None else format_control_reference(label, option.value)


def format_parameter_option(
    owner: param.Parameterized | type[param.Parameterized], option: Option, parameter_names: Mapping[str, str]
) -> str:
    """Spell `option` as the label of the parameter of `owner` that sets it, or else as `format_shared_option` does.

    `parameter_names` maps a library keyword to the parameter of `owner`, where the two names differ.
    """
    name = parameter_names.get(option.name, option.name)
    if name not in owner.param or owner.param[name].constant:
        return format_shared_option(option)
    parameter, value = owner.param[name], option.value
    if isinstance(parameter, param.Selector) and value is not None:
        value = next((label for label, choice in parameter.get_range().items() if choice == value), value)
    return format_control_reference(parameter.label, value)
