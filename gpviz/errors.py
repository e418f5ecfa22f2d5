"""The exceptions that gpviz raises on purpose, and the argument checks that all packages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from gpviz.messages import Message, Option


class InputError(Message, ValueError):
    """The input cannot be used. The message names the cause and the remedy.

    Attributes
    ----------
    code : str
        A stable identifier of the cause, such as `unknown_name`. Test this, since the wording may change.
    fields : mapping
        The values that the message is about, by name.
    options : list of Option
        The parameters that the message refers to, each with a `name` and possibly a suggested `value`.

    Examples
    --------
    >>> try:
    ...     gpviz.cv(gpviz.example("wheat"), folds=1)
    ... except gpviz.InputError as error:
    ...     print(error.code, error.fields["minimum"])
    invalid_integer 2
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # Exceptions are unpickled by calling the class with `args`, which would format the template again.
        return type(self).__new__, (type(self),), self.__dict__


class Unavailable(InputError):
    """An `InputError` for valid data that lacks something the analysis needs, such as a marker map."""


class Cancelled(BaseException):
    """The user cancelled the computation. Like `KeyboardInterrupt`, it is not caught by `except Exception`."""


def validate_integer(parameter: str, value: object, minimum: int) -> int:
    """Return `value`, the argument for `parameter`, as an int. Raise `invalid_integer` unless it is >= `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(
            "invalid_integer",
            t"{Option(parameter)} must be an integer of at least {minimum}, got {value!r}.",
            parameter=parameter,
        )
    return int(value)


def resolve_name(name: str, choices: Iterable[str], kind: str) -> str:
    """Return the element of `choices` that matches `name`, ignoring case unless only case distinguishes two.

    Raise `unknown_name` if there is none. `kind` is the noun for the choices in that message, such as "trait".
    """
    choices, name = list(choices), str(name)
    if name in choices:
        return name
    matches = [choice for choice in choices if choice.casefold() == name.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    suggestions = matches or get_close_matches(name, choices, n=3)
    hint = t" Did you mean {suggestions:items}?" if suggestions else t""
    listing = t" Choose from {choices:items 12}." if choices else t""
    raise InputError("unknown_name", t"There is no {kind} named '{name}'.{hint}{listing}")
