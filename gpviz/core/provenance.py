"""The calls that produced a dataset or result, stored as versioned JSON and rendered as Python on demand."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NoReturn

from gpviz.core.arguments import JsonValue, decode_argument, encode_argument
from gpviz.errors import InputError
from gpviz.metadata import PUBLIC_NAMES, VERSION
from gpviz.runtime.signatures import get_signature

FORMAT_VERSION = 1
"""The version of the JSON layout. Increment it when a change would make an older reader misinterpret a document."""

_DATASET_PARAMETER = "data"
_MAX_LINE_LENGTH = 88


@dataclass(frozen=True)
class CallRecord:
    """One call of the function `name` in `module`."""

    module: str
    name: str
    takes_dataset: bool  # Whether the first argument is the dataset that the preceding calls produced.
    arguments: dict[str, JsonValue]  # All other arguments, including defaults; see `gpviz.core.arguments`.
    non_default_parameters: tuple[str, ...]
    positional_parameter: str | None  # The parameter that is rendered without its keyword.

    @property
    def settings(self) -> Mapping[str, Any]:
        """The decoded `arguments`."""
        return {parameter: decode_argument(encoded) for parameter, encoded in self.arguments.items()}

    def render_statement(self, target: str) -> str:
        """Return Python source that repeats the call, omitting default arguments, and assigns it to `target`."""
        arguments = [_DATASET_PARAMETER] if self.takes_dataset else []
        for parameter in self.non_default_parameters:
            value = decode_argument(self.arguments[parameter])
            arguments.append(repr(value) if parameter == self.positional_parameter else f"{parameter}={value!r}")
        is_exported = self.name in PUBLIC_NAMES
        prefix = f"{target} = {'gpviz.' if is_exported else ''}{self.name}("
        statement = f"{prefix}{', '.join(arguments)})"
        if len(statement) > _MAX_LINE_LENGTH:
            statement = prefix + "".join(f"\n    {argument}," for argument in arguments) + "\n)"
        return statement if is_exported else f"from {self.module} import {self.name}\n{statement}"


@dataclass(frozen=True)
class Provenance:
    """An immutable sequence of `CallRecord`, oldest first, with the gpviz version that made the last call."""

    calls: tuple[CallRecord, ...] = ()
    gpviz_version: str = VERSION

    def __len__(self) -> int:
        return len(self.calls)

    def __iter__(self) -> Iterator[CallRecord]:
        return iter(self.calls)

    def __getitem__(self, index: int) -> CallRecord:
        return self.calls[index]

    def append_call(self, call: CallRecord) -> Provenance:
        """Return a copy that ends with `call`."""
        return Provenance((*self.calls, call))

    def render_script(self, target: str) -> str:
        """Return a Python program that repeats the calls and assigns the last return value to `target`."""
        lines = ["import gpviz", ""]
        if not self.calls or self.calls[0].takes_dataset:
            lines.append("# `data` is your Dataset")
        lines += [call.render_statement(_DATASET_PARAMETER) for call in self.calls[:-1]]
        lines += [call.render_statement(target) for call in self.calls[-1:]]
        return "\n".join(lines)

    def to_json(self) -> str:
        """Serialize to a JSON object with the keys `format_version`, `gpviz_version` and `calls`."""
        calls = [asdict(call) for call in self.calls]
        document = {"format_version": FORMAT_VERSION, "gpviz_version": self.gpviz_version, "calls": calls}
        return json.dumps(document, indent=2, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Provenance:
        """Parse and validate the output of `to_json`, without importing or calling the functions that it names.

        Raise `InputError` with the code `unsupported_provenance_version` if `format_version` differs from
        `FORMAT_VERSION`, or `invalid_provenance`, whose `path` field locates the fault, if `text` is malformed.
        """
        try:
            document = json.loads(text, parse_constant=_reject_constant)
        except ValueError, RecursionError:
            document = None
        _require_valid(isinstance(document, dict), "document", "a JSON object")
        format_version = document.get("format_version")
        _require_valid(type(format_version) is int, "format_version", "an integer")
        if format_version != FORMAT_VERSION:
            raise InputError(
                "unsupported_provenance_version",
                t"The provenance record has format version {format_version}, but gpviz {VERSION} reads version "
                t"{FORMAT_VERSION}. Open it with the gpviz release that wrote it, or a later one.",
            )
        _require_valid(isinstance(document.get("gpviz_version"), str), "gpviz_version", "a string")
        _require_valid(isinstance(document.get("calls"), list), "calls", "a list")
        calls = tuple(_parse_call(call, f"calls[{index}]") for index, call in enumerate(document["calls"]))
        return cls(calls, document["gpviz_version"])


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not valid JSON")


def _require_valid(is_valid: bool, path: str, expected: str) -> None:
    if not is_valid:
        raise InputError("invalid_provenance", t"The provenance record is malformed: {path} must be {expected}.")


def _is_identifier(value: Any) -> bool:
    return isinstance(value, str) and value.isidentifier()


def _is_decodable(encoded: JsonValue) -> bool:
    try:
        decode_argument(encoded)
    except ValueError, RecursionError:
        return False
    return True


def _parse_call(call: Any, path: str) -> CallRecord:
    """Validate the JSON object `call`. Every name that is rendered as source must be an identifier."""
    keys = [field.name for field in fields(CallRecord)]
    _require_valid(isinstance(call, dict) and set(call) == set(keys), path, f"an object with keys {', '.join(keys)}")
    module, arguments, non_defaults = call["module"], call["arguments"], call["non_default_parameters"]
    is_module_name = isinstance(module, str) and all(map(_is_identifier, module.split(".")))
    _require_valid(is_module_name, f"{path}.module", "a module name")
    _require_valid(_is_identifier(call["name"]), f"{path}.name", "a function name")
    _require_valid(isinstance(call["takes_dataset"], bool), f"{path}.takes_dataset", "true or false")
    has_parameter_keys = isinstance(arguments, dict) and all(map(_is_identifier, arguments))
    _require_valid(has_parameter_keys, f"{path}.arguments", "an object keyed by parameter name")
    for parameter, encoded in arguments.items():
        _require_valid(_is_decodable(encoded), f"{path}.arguments.{parameter}", "a plain value or a known placeholder")
    parameters = list(arguments)
    is_parameter_list = isinstance(non_defaults, list) and all(name in parameters for name in non_defaults)
    _require_valid(is_parameter_list, f"{path}.non_default_parameters", "a list of keys of arguments")
    is_first_parameter = call["positional_parameter"] in [None, *non_defaults[:1]]
    _require_valid(is_first_parameter, f"{path}.positional_parameter", "null or the first non-default parameter")
    return CallRecord(**call | {"non_default_parameters": tuple(non_defaults)})


def create_call_record(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> CallRecord:
    """Return the record of the call `function(*args, **kwargs)`, without making it."""
    bound = get_signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    arguments: dict[str, JsonValue] = {}
    non_defaults = []
    positional_parameter = None
    for index, parameter in enumerate(bound.signature.parameters.values()):
        if parameter.name == _DATASET_PARAMETER:
            continue
        argument = bound.arguments[parameter.name]
        values = argument if parameter.kind is parameter.VAR_KEYWORD else {parameter.name: argument}
        for name, value in values.items():
            arguments[name] = encode_argument(value, name)
            if parameter.default is parameter.empty or arguments[name] != encode_argument(parameter.default, name):
                non_defaults.append(name)
                if index == 0 and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                    positional_parameter = name
    takes_dataset = _DATASET_PARAMETER in bound.arguments
    return CallRecord(
        function.__module__, function.__name__, takes_dataset, arguments, tuple(non_defaults), positional_parameter
    )


def _require_dataset(data: Any) -> None:
    """Raise `not_a_dataset` unless `data` has genotypes. Importing `Dataset` here would create an import cycle."""
    if not hasattr(data, "genotypes"):
        type_name = type(data).__name__
        raise InputError(
            "not_a_dataset", t"`data` must be a Dataset, got {type_name}. Use `gpviz.load` or a project's `data`."
        )


def record_provenance[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public `function` so that the `Dataset` or `Result` that it returns records the call in `history`.

    A first parameter named `data` is the input dataset. Its history precedes the call, and its label becomes the
    result's `data_label`.
    """
    signature = get_signature(function)
    takes_dataset = next(iter(signature.parameters), None) == _DATASET_PARAMETER

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if takes_dataset and (args or _DATASET_PARAMETER in kwargs):
            _require_dataset(args[0] if args else kwargs[_DATASET_PARAMETER])
        output: Any = function(*args, **kwargs)
        data = signature.bind(*args, **kwargs).arguments.get(_DATASET_PARAMETER)
        history = getattr(data, "history", Provenance())
        changes: dict[str, Any] = {"history": history.append_call(create_call_record(function, *args, **kwargs))}
        if data is not None and hasattr(output, "data_label"):
            changes["data_label"] = data.label
        return replace(output, **changes)

    return wrapper
