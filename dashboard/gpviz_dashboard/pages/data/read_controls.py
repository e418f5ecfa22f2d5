"""The controls for the fields of `ReadOptions`, each placed beside the uploaded file that it applies to."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import panel as pn
import panel_material_ui as pmui

from gpviz.io.read_options import NO_COLUMN, OPTION_SPECS, OptionSpec
from gpviz_dashboard.compat import escape_label
from gpviz_dashboard.frame.controls import get_widget_options
from gpviz_dashboard.pages.data.uploads import UploadedFile

_AUTOMATIC = 0  # The menu value for an unset option. Material would not display the label of None.
_PLOIDIES = (1, 2, 3, 4, 6, 8)

# The file roles that an option affects, where they are more than its `subject`.
_AFFECTED_ROLES = {
    "group_column": {"phenotypes", "groups"},
    "map_unit": {"genotypes", "map"},
    "group_effect": {"phenotypes", "groups"},
}
# The roles beside which an option is displayed, in order of preference, where they are more than its `subject`.
# A map or a table of groups can need `match_ids` and `decimal` even if there are no phenotypes.
_DISPLAY_ROLES = {
    "group_column": ("groups", "phenotypes"),
    "map_unit": ("map", "genotypes"),
    "match_ids": ("phenotypes", "genotypes"),
    "decimal": ("phenotypes", "genotypes"),
    **dict.fromkeys(("encoding", "separator", "header_row", "response", "group_effect"), ("phenotypes", "genotypes")),
}
_REQUIRED_EXTENSIONS = {"vcf_field": {"vcf"}, "vcf_records": {"vcf"}, "sheet": {"xlsx", "xlsm"}}
_EXCLUDED_EXTENSIONS = {
    name: {"vcf", "bed", "ped"} for name in ("markers_in", "coding", "missing_calls", "not_markers")
}


def discard_options(options: dict[str, Any], changed_roles: set[str]) -> dict[str, Any]:
    """Return those `options` that do not depend on the files of `changed_roles`."""
    kept_options = {}
    for name, value in options.items():
        subject = OPTION_SPECS[name].subject
        if subject == "text files":  # An item such as `map=tab` names its file.
            value = [item for item in value if "=" in item and item.partition("=")[0] not in changed_roles] + [
                item for item in value if "=" not in item and changed_roles.isdisjoint(_DISPLAY_ROLES[name])
            ]
        if value and changed_roles.isdisjoint(_AFFECTED_ROLES.get(name, {subject})):
            kept_options[name] = value
    return kept_options


def list_applicable_options(role: str, files: Sequence[UploadedFile]) -> list[OptionSpec]:
    """Return the options to display beside the files of `role`, given all uploaded `files`."""
    uploaded_roles = {file.role for file in files}
    extensions = {
        file.upload.name.lower().removesuffix(".gz").rpartition(".")[2] for file in files if file.role == role
    }

    def is_applicable(spec: OptionSpec) -> bool:
        display_roles = _DISPLAY_ROLES.get(spec.name, (spec.subject,))
        return (
            role == next((candidate for candidate in display_roles if candidate in uploaded_roles), None)
            and not extensions.isdisjoint(_REQUIRED_EXTENSIONS.get(spec.name, extensions))
            and extensions.isdisjoint(_EXCLUDED_EXTENSIONS.get(spec.name, ()))
        )

    return list(filter(is_applicable, OPTION_SPECS.values()))


def create_form_field(widget_type: Any, name: str, on_change: Callable[[Any], None], **options: Any) -> Any:
    """Create a widget for a wrapping row of fields. It calls `on_change` with each new value."""
    # Panel would sum fixed widths into a minimum width for the row, which then could not wrap.
    layout = {"margin": (6, 0, 2, 0), "styles": {"flex": "0 0 200px" if widget_type is pmui.Select else "0 1 410px"}}
    widget = widget_type(**get_widget_options(widget_type, name) | layout | options)
    widget.param.watch(lambda event: on_change(event.new), "value")
    return widget


def create_field_row(fields: Sequence[Any] = ()) -> pn.Row:
    """Create a row of `fields` that wraps."""
    styles = {"flex-wrap": "wrap", "gap": "2px 10px"}
    return pn.Row(*fields, sizing_mode="stretch_width", margin=(0, 0, 8, 0), styles=styles)


def create_option_control(
    spec: OptionSpec, value: Any, column_names: Collection[str], on_change: Callable[[Any], None]
) -> Any:
    """Create the control for `spec`, set to `value` or unset for None. `column_names` are the columns of its file."""
    columns = {escape_label(name): name for name in column_names if name}

    def create_field(widget_type: Any, parse_value: Callable[[Any], Any] = lambda new: new, **options: Any) -> Any:
        return create_form_field(
            widget_type, spec.name, lambda new: on_change(parse_value(new)), label=spec.label, **options
        )

    def create_menu(choices: dict[str, Any]) -> Any:
        return create_field(pmui.Select, options={"Automatic": _AUTOMATIC} | choices, value=value or _AUTOMATIC)

    match spec.kind:
        case "column":
            combination = {escape_label(value): value} if value and value != NO_COLUMN else {}  # Such as site+year.
            return create_menu({"No column": NO_COLUMN} | columns | combination)
        case "integer":
            return create_menu({str(ploidy): ploidy for ploidy in _PLOIDIES})
        case "choice":
            return create_menu({choice: choice for choice in spec.choices})
        case "columns":
            columns |= {escape_label(name): name for name in value or []}
            return create_field(pmui.MultiChoice, options=columns, value=value or [])
        case "pair":
            return create_form_field(
                pmui.MultiChoice,
                spec.name,
                lambda names: None if len(names) == 1 else on_change(names),  # One column is half of an answer.
                label=spec.label,
                options=columns,
                value=value or [],
                max_items=2,
            )
        case "list":
            return create_field(pmui.TextInput, _split_list, value=", ".join(value or []))
        case _:
            return create_field(pmui.TextInput, str.strip, value=value or "")


def _split_list(text: str) -> list[str]:
    """Return the non-empty items of the comma-separated `text`."""
    return [item.strip() for item in text.split(",") if item.strip()]
