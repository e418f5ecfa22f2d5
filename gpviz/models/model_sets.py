"""The shorthand names that stand for several models."""

from gpviz.core.names import NameSelection, resolve_names, to_name_list
from gpviz.models.registry import MODELS

_KERNEL_MODELS = ("gblup", "gblup-wg", "gblup-sg", "rkhs", "rkhs-wg", "rkhs-sg")
_LD_PAPER_MODELS = (*_KERNEL_MODELS, "bayesa", "bayesb", "rf")


def resolve_model_names(selection: NameSelection) -> list[str]:
    """Return the distinct registered names in `selection`, with "all", "ld-paper" and "kernel" expanded."""
    model_sets = {"all": MODELS.names, "ld-paper": _LD_PAPER_MODELS, "kernel": _KERNEL_MODELS}
    names = resolve_names(to_name_list(selection), [*MODELS.names, *model_sets], "model")
    return list(dict.fromkeys(member for name in names for member in model_sets.get(name, [name])))
