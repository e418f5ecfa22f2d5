"""The registry of prediction models."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from gpviz.core.registry import Registry, RegistryEntry
from gpviz.errors import InputError
from gpviz.messages import Option
lazy from gpviz.models.base import Model
lazy from gpviz.models.external import ExternalModel

_BUILT_IN_MODELS = (
    ("GBLUP", "gblup:GBLUP", "Genomic BLUP, the standard model: additive effects of equal variance"),
    ("GBLUP-wG", "weighted:WeightedGBLUP", "GBLUP on features weighted by -log10 p"),
    ("GBLUP-sG", "weighted:SelectedGBLUP", "GBLUP on features selected by q-value"),
    ("RKHS", "rkhs:RKHS", "Gaussian kernel regression, which also captures epistasis"),
    ("RKHS-wG", "weighted:WeightedRKHS", "RKHS on features weighted by -log10 p"),
    ("RKHS-sG", "weighted:SelectedRKHS", "RKHS on features selected by q-value"),
    ("BayesA", "bayes:BayesA", "Each feature has its own effect variance"),
    ("BayesB", "bayes:BayesB", "Like BayesA, but most features have no effect"),
    ("RF", "forest:Forest", "A random forest of 200 regression trees"),
    ("QTL", "qtl:QTL", "Only the QTL detected in the training set"),
    ("QGBLUP", "qtl:QGBLUP", "The detected QTL, plus GBLUP for the rest of the genome"),
    ("GBLUP-D", "dominance:DominanceGBLUP", "GBLUP with dominance and heterosis, for outbred and clonal panels"),
    ("MT-GBLUP", "multi_trait:MultiTraitGBLUP", "GBLUP that borrows between correlated environments or traits"),
)
MODELS = Registry(
    "model",
    *(
        RegistryEntry(label.casefold(), label, f"gpviz.models.{target}", description)
        for label, target, description in _BUILT_IN_MODELS
    ),
)
_RESERVED_NAMES = frozenset([*MODELS.names, "all", "ld-paper", "kernel"])


def register_model(name: str, estimator: Any, *, description: str = "") -> None:
    """Add a model to every function and menu of this process.

    A new clone of `estimator` is fitted to each training set, on the transform's centered features. Any `random_state`
    that is None is set from the analysis's `seed`.

    Parameters
    ----------
    name : str
        The model's label. Functions accept it in any letter case. Registering a name again replaces the model.
    estimator : object or class
        A scikit-learn regressor or pipeline, any object with `fit` and `predict`, or a `gpviz.models.base.Model`.
        A class is instantiated without arguments.
    description : str, default ""
        One line that describes the model in menus.

    Returns
    -------
    None

    Raises
    ------
    InputError
        `reserved_model_name` if `name` is empty or built in; `not_a_regressor` if `estimator` lacks `fit` or `predict`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> gpviz.register_model("Ridge", Ridge(alpha=100))
    >>> gpviz.predict(gpviz.simulate(n_lines=60, n_markers=200), model="ridge").model
    'Ridge'
    """
    label = str(name).strip()
    if not label or label.casefold() in _RESERVED_NAMES:
        raise InputError("reserved_model_name", t"The model name '{name}' is empty or built in. Choose another name.")
    MODELS.add_entry(
        RegistryEntry(label.casefold(), label, _wrap_estimator(estimator), description or "Your own model")
    )


def create_model(name: str, settings: Mapping[str, Any] | None = None) -> Model:
    """Create the model `name`, with those `settings` that are its parameters and are not None."""
    target = MODELS[name].load()
    model = target() if isinstance(target, type) else copy.copy(target)
    parameters = model.get_params()
    return model.set_params(
        **{key: value for key, value in (settings or {}).items() if key in parameters and value is not None}
    )


def create_models(names: Iterable[str], settings: Mapping[str, Any] | None) -> dict[str, Model]:
    """Create the models in `names`. Raise `unknown_model_settings` for a key of `settings` that none of them has."""
    models = {name: create_model(name, settings) for name in names}
    known_settings = list(dict.fromkeys(setting for model in models.values() for setting in model.get_params()))
    unknown_settings = [
        key for key, value in (settings or {}).items() if key not in known_settings and value is not None
    ]
    if unknown_settings:
        remedy = (
            t"Their settings are {known_settings:items 20}."
            if known_settings
            else t"Remove it from {Option('settings')}, or add a model that has it."
        )
        raise InputError(
            "unknown_model_settings", t"None of the chosen models has the setting {unknown_settings:items}. {remedy}"
        )
    return models


def has_setting(names: Iterable[str], setting: str) -> bool:
    """Return True if any of the models in `names` has the parameter `setting`."""
    return any(setting in create_model(name).get_params() for name in names)


def _wrap_estimator(estimator: Any) -> Model:
    """Return a deep copy of `estimator` as a `Model`, instantiating it first if it is a class."""
    estimator = estimator() if isinstance(estimator, type) else estimator
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        type_name = type(estimator).__name__
        raise InputError("not_a_regressor", t"`estimator` must have `fit` and `predict` methods, got a {type_name}.")
    return copy.deepcopy(estimator if isinstance(estimator, Model) else ExternalModel(estimator))
