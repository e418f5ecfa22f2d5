"""Conversion between a page's settings and a URL query, so that a link reproduces a view."""

import json
import math
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import panel as pn
import param

from gpviz.messages import Message

_SERIALIZABLE_TYPES = (param.Selector, param.Number, param.Boolean, param.Dict)
_INVALID_VALUE_ERRORS = (ValueError, TypeError, KeyError, RecursionError)
_MAX_QUOTED_LENGTH = 60


def get_url_query() -> dict[str, str]:
    """Return the query parameters of the current session's URL."""
    return dict(parse_qsl(pn.state.location.search.lstrip("?"), keep_blank_values=True)) if pn.state.location else {}


def list_link_parameters(owner: param.Parameterized) -> list[str]:
    """Return the names of the public selector, number, boolean and dictionary parameters of `owner`."""
    return _list_parameters(owner, _SERIALIZABLE_TYPES)


def _list_parameters(owner: param.Parameterized, types: tuple[type[param.Parameter], ...]) -> list[str]:
    return [
        name
        for name, parameter in owner.param.objects("existing").items()
        if not parameter.constant and isinstance(parameter, types) and not name.startswith("_")
    ]


def serialize_settings(owner: param.Parameterized) -> dict[str, str]:
    """Return the link parameters of `owner` as query strings, by name."""
    return {name: _serialize_value(getattr(owner, name)) for name in list_link_parameters(owner)}


def apply_query(owner: param.Parameterized, query: Mapping[str, str]) -> list[Message]:
    """Set the link parameters of `owner` from `query`. Return an `invalid_link_value` for each rejected value."""
    warnings = []
    for name in list_link_parameters(owner):
        if name in query:
            try:
                setattr(owner, name, _parse_value(owner.param[name], query[name]))
            except _INVALID_VALUE_ERRORS:
                value = query[name][:_MAX_QUOTED_LENGTH]
                template = t"The link sets {name} to '{value}', which is not a valid value here."
                warnings.append(Message("invalid_link_value", template))
    return warnings


def collect_settings(owner: param.Parameterized, excluded_names: Container[str] = ()) -> dict[str, Any]:
    """Return the JSON values of the link parameters and the public text parameters of `owner`, by name."""
    names = _list_parameters(owner, (*_SERIALIZABLE_TYPES, param.String))
    return json.loads(json.dumps({name: getattr(owner, name) for name in names if name not in excluded_names}))


def apply_settings(owner: param.Parameterized, settings: Mapping[str, Any], excluded_names: Container[str]) -> None:
    """Set the parameters of `owner` from the output of `collect_settings`, skipping values that are not valid now."""
    for _ in range(2):  # A parameter can reset, or change the choices of, one that is declared before it.
        for name in collect_settings(owner, excluded_names):
            with suppress(*_INVALID_VALUE_ERRORS):
                value = _parse_value(owner.param[name], _serialize_value(settings[name]))
                if _serialize_value(value) != _serialize_value(getattr(owner, name)):
                    setattr(owner, name, value)


def _serialize_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _parse_value(parameter: param.Parameter, serialized: str) -> Any:
    if isinstance(parameter, param.String):
        return serialized
    if isinstance(parameter, param.Selector):
        choices = {_serialize_value(choice): choice for choice in parameter.objects}
        if isinstance(parameter, param.ListSelector):
            return list(dict.fromkeys(choices[_serialize_value(item)] for item in json.loads(serialized)))
        if serialized in choices:
            return choices[serialized]
        return {choice: choice for choice in parameter.objects}[float(serialized)]  # "1" matches the choice 1.0.
    value = json.loads(serialized)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"`{parameter.name}` must be finite, got {value}.")
    return value
