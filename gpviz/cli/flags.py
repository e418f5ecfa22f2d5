"""The command-line spelling of the options that errors and notes refer to."""

import argparse
import json
import shlex
from collections.abc import Collection, Mapping

from gpviz.messages import Option, format_keyword


def to_flag(parameter: str) -> str:
    """Convert a keyword `parameter` to its default flag: `min_maf` gives `--min-maf`."""
    return f"--{parameter.replace('_', '-')}"


class FlagFormatter:
    """An `OptionFormatter` for one command, based on the rule that each argument's `dest` is the library's keyword.

    A name in `model_settings` is spelled with `--set`. An option that the command lacks keeps its Python spelling,
    so that a message never suggests a flag that does not exist.
    """

    def __init__(self, parser: argparse.ArgumentParser, model_settings: Collection[str] = ()) -> None:
        self._actions = {action.dest: action for action in parser._actions}  # argparse has no public accessor.
        self._model_settings = model_settings

    def __call__(self, option: Option) -> str:
        name = option.name
        if name in self._model_settings:
            return f"--set {name}" if option.value is None else self(Option("settings", {name: option.value}))
        # A repeatable flag such as --trait stands for both `traits` and `trait`.
        for dest in (name, f"{name}s", name.removesuffix("s")):
            if dest in self._actions:
                return _format_argument(self._actions[dest], option.value)
        return format_keyword(option)


def _format_argument(action: argparse.Action, value: object) -> str:
    """Return the command-line text that passes `value` to `action`, or only its flag if `value` is None."""
    if not action.option_strings:
        return str(action.metavar)
    flag = action.option_strings[0]
    if value is None:
        return flag
    if action.nargs == 0:
        return flag if value == action.const else f"no {flag}"
    if isinstance(value, Mapping) and action.nargs == 2:
        occurrences = [[str(key), str(item)] for key, item in value.items()]
    elif isinstance(value, Mapping):
        occurrences = [[f"{key}={item if isinstance(item, str) else json.dumps(item)}"] for key, item in value.items()]
    elif isinstance(value, list | tuple) and action.nargs == 2:
        occurrences = [list(map(str, value))]
    else:
        occurrences = [[str(item)] for item in (value if isinstance(value, list | tuple) else [value])]
    return " ".join(shlex.join([flag, *arguments]) for arguments in occurrences)
