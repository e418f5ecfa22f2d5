"""Function signatures for decorators that bind arguments."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function` without annotations.

    `inspect.signature` evaluates annotations, which would trigger every lazy import that they refer to.
    """
    original = inspect.unwrap(function)
    if not isinstance(original, FunctionType):
        return inspect.signature(function)
    unannotated = FunctionType(original.__code__, {}, argdefs=original.__defaults__, closure=original.__closure__)
    unannotated.__kwdefaults__ = original.__kwdefaults__
    return inspect.signature(unannotated)
