"""scikit-learn's parameter protocol, implemented without importing scikit-learn, which takes about a second."""

import inspect
import reprlib
from typing import Any, Self

from gpviz.errors import InputError


class Estimator:
    """An object whose parameters are its constructor's arguments, stored as attributes of the same names."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. `deep` is accepted for scikit-learn, and has no effect."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Assign `params`. Raise `unknown_parameter` for a name that the constructor does not take."""
        parameter_names = list(self.get_params())
        for name, value in params.items():
            if name not in parameter_names:
                raise InputError(
                    "unknown_parameter",
                    t"{type(self).__name__} has no parameter '{name}'. Its parameters are {parameter_names}.",
                )
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        arguments = [
            f"{name}={reprlib.repr(value)}"
            for name, value in self.get_params().items()
            if value is not parameters[name].default
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"
