"""The parameter type for index weights and culling limits, and the control that edits them."""

import math
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from gpviz_dashboard.frame import text

_LIMIT_NAMES = ("at_least", "at_most")
_STYLESHEET = """
.trait { display: grid; grid-template-columns: repeat(3, 1fr); gap: 0 6px; margin-bottom: 6px; padding: 4px 8px 7px;
         background: #8881; border-radius: 6px; }
.header { grid-column: 1 / -1; display: flex; justify-content: space-between; align-items: center; gap: 6px;
          font-size: 13px; }
label { font-size: 11px; }
input { box-sizing: border-box; width: 100%; padding: 2px 5px; font: inherit; font-size: 13px; color: inherit;
        background: none; border: 1px solid #8888; border-radius: 4px; appearance: textfield; }
input::-webkit-inner-spin-button { display: none; }
button { flex: none; padding: 1px 6px; font: inherit; font-size: 12px; color: inherit; background: #2b83c633;
         border: 0; border-radius: 4px; cursor: pointer; }
"""


class TraitValues(param.Dict):
    """A parameter that maps trait names to finite numbers."""

    def _validate(self, value: Any) -> None:
        super()._validate(value)
        if not all(isinstance(number, Real) and math.isfinite(number) for number in value.values()):
            raise ValueError(f"`{self.name}` must map each trait to a finite number, got {value!r}.")


class CriteriaEditor(JSComponent):
    """An editor for `weights` of `owner`, and any `at_least` and `at_most`, with one row for each of its `traits`."""

    rows = param.List(doc="For each trait: [name, whether lower is better, absolute weight, minimum, maximum].")

    _esm = Path(__file__).with_name("criteria.js").read_text(encoding="utf-8")
    _stylesheets: ClassVar[list[str]] = [*text.STYLESHEETS, _STYLESHEET]

    def __init__(self, owner: param.Parameterized) -> None:
        limit_names = [name for name in _LIMIT_NAMES if name in owner.param]
        stylesheets = [] if limit_names else ["label + label { display: none; }"]
        super().__init__(sizing_mode="stretch_width", margin=0, stylesheets=stylesheets)
        self._owner = owner
        self._update_rows()
        owner.param.watch(self._update_rows, ["traits", "weights", *limit_names])
        self.param.watch(self._update_owner, "rows")

    def _build_rows(self) -> list[list[Any]]:
        owner = self._owner
        weights = {trait: owner.weights.get(trait, 1) for trait in owner.traits}
        limits = [getattr(owner, name, {}) for name in _LIMIT_NAMES]
        return [
            [trait, math.copysign(1, weight) < 0, abs(weight), *(values.get(trait) for values in limits)]
            for trait, weight in weights.items()
        ]

    def _update_rows(self, *_: Any) -> None:
        self.rows = self._build_rows()

    def _update_owner(self, *_: Any) -> None:
        if self.rows == self._build_rows() or [trait for trait, *_ in self.rows] != self._owner.traits:
            return
        values = {
            # `copysign` gives -0.0 for a zero weight, which preserves the direction.
            "weights": {
                trait: math.copysign(weight, -1 if is_lower else 1) for trait, is_lower, weight, *_ in self.rows
            },
            "at_least": {trait: minimum for trait, *_, minimum, _ in self.rows if minimum is not None},
            "at_most": {trait: maximum for trait, *_, maximum in self.rows if maximum is not None},
        }
        self._owner.param.update({name: value for name, value in values.items() if name in self._owner.param})
