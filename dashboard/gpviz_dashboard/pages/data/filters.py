"""The marker and line filters as parameters of a page."""

from dataclasses import asdict
from typing import Any

import panel as pn
import panel_material_ui as pmui
import param

from gpviz.prepare.presets import FILTER_PRESETS, FilterRules
from gpviz_dashboard.frame import text
from gpviz_dashboard.frame.controls import control

_CUSTOM_PRESET = "custom"
_DEFAULT_RULES = asdict(FilterRules())

FILTER_PARAMETERS = ("preset", *_DEFAULT_RULES)


def _create_fraction_parameter(name: str, label: str, maximum: float = 1, step: float = 0.05) -> param.Number:
    return param.Number(default=_DEFAULT_RULES[name], bounds=(0, maximum), step=step, label=label)


def _get_preset_rules(preset: str) -> dict[str, Any]:
    """Return the rules of `preset` by name, rounded as the number inputs display them."""
    rules = asdict(FILTER_PRESETS[preset].load())
    return {name: round(value, 9) if isinstance(value, float) else value for name, value in rules.items()}


class FilterSettings(param.Parameterized):
    """A mixin with one parameter for each filter rule. A preset sets all rules, and editing one selects Custom."""

    preset = param.Selector(objects={**FILTER_PRESETS.names_by_label, "Custom": _CUSTOM_PRESET}, label="Preset")
    min_maf = _create_fraction_parameter("min_maf", "Minimum MAF", 0.5, 0.01)
    max_missing = _create_fraction_parameter("max_missing", "Maximum missing rate")
    min_hwe_p = _create_fraction_parameter("min_hwe_p", "Minimum Hardy-Weinberg p-value", step=1e-4)
    drop_singletons = param.Boolean(label="Drop singletons")
    drop_unplaced = param.Boolean(label="Drop unmapped markers")
    max_line_missing = _create_fraction_parameter("max_line_missing", "Maximum missing rate per line")
    max_heterozygosity = _create_fraction_parameter("max_heterozygosity", "Maximum heterozygosity")
    min_distance = _create_fraction_parameter("min_distance", "Minimum distance between lines", step=0.005)
    impute = param.Boolean(label="Impute and phase")

    _is_setting_rules = False

    def apply_filters(self) -> None:
        """Filter the dataset with `get_filter_options()`. Called whenever the user changes the preset or a rule."""
        raise NotImplementedError

    def get_filter_options(self) -> dict[str, Any]:
        """Return the current settings as the non-default arguments of `gpviz.apply_filters`."""
        if self.preset != _CUSTOM_PRESET:
            return {} if self.preset == "default" else {"preset": self.preset}
        return {name: getattr(self, name) for name, value in _DEFAULT_RULES.items() if getattr(self, name) != value}

    def set_filter_options(self, options: dict[str, Any]) -> None:
        """Set the parameters from `options`, arguments of `gpviz.apply_filters`, without filtering again."""
        overrides = dict(options)
        preset = FILTER_PRESETS[overrides.pop("preset", "default")].name
        self._is_setting_rules = True
        try:
            self.param.update(**_get_preset_rules(preset) | overrides, preset=_CUSTOM_PRESET if overrides else preset)
        finally:
            self._is_setting_rules = False

    @param.depends("preset", watch=True)
    def _handle_preset_change(self) -> None:
        if not self._is_setting_rules and self.preset != _CUSTOM_PRESET:
            self.set_filter_options({"preset": self.preset})
            self.apply_filters()

    @param.depends(*_DEFAULT_RULES, watch=True)
    def _handle_rule_change(self) -> None:
        rules = {name: getattr(self, name) for name in _DEFAULT_RULES}
        if not self._is_setting_rules and (self.preset == _CUSTOM_PRESET or rules != _get_preset_rules(self.preset)):
            self.preset = _CUSTOM_PRESET
            self.apply_filters()

    def create_filter_controls(self) -> list[Any]:
        """Create the preset menu, its description, and a control for each rule."""
        description_pane = text.create_html_pane()

        def update_description(*_: Any) -> None:
            if self.preset == _CUSTOM_PRESET:
                description_pane.object = text.render_hint("Enter proportions: 0.05 means 5%.")
            else:
                description_pane.object = text.render_hint(FILTER_PRESETS[self.preset].description)

        update_description()
        self.param.watch(update_description, "preset")
        marker_rules = ("min_maf", "max_missing", "min_hwe_p", "drop_singletons", "drop_unplaced")
        line_rules = ("max_line_missing", "max_heterozygosity", "min_distance")
        return [
            control(self.param.preset),
            description_pane,
            control(self.param.impute),
            text.create_hint(
                "Fills missing calls from related lines instead of with the marker mean, after filtering."
            ),
            text.create_heading("Markers"),
            *map(self._create_rule_control, marker_rules),
            text.create_heading("Lines"),
            *map(self._create_rule_control, line_rules),
        ]

    def _create_rule_control(self, name: str) -> pn.viewable.Viewable:
        return control(self.param[name], None if isinstance(_DEFAULT_RULES[name], bool) else pmui.FloatInput)
