"""Argument types and options that several commands share. Each option's `dest` is the library's keyword."""

import argparse
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy from distributed import Client

from gpviz.cli.flags import to_flag
from gpviz.cli.output import FigurePath, OutputPath
from gpviz.core.registry import Registry
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.plots.export.formats import WIDTHS_MM
lazy from gpviz.kernels.additive import KINSHIPS


def add_registry_option(
    parser: argparse.ArgumentParser, flag: str, registry: Registry, summary: str, default_text: str, **options: Any
) -> None:
    """Add `flag`, which takes a case-insensitive name from `registry`. `default_text` appears only in its help."""
    suffix = "; repeatable" if options.get("action") == "append" else ""
    help_text = f"{summary}: {', '.join(registry.names)} (default: {default_text}){suffix}"
    parser.add_argument(flag, type=str.lower, metavar="NAME", help=help_text, **options)


def add_kinship_option(parser: argparse.ArgumentParser, default_text: str = "vanraden") -> None:
    """Add `--kinship`."""
    add_registry_option(parser, "--kinship", KINSHIPS, "estimator of the genomic relationship matrix", default_text)


def add_traits_option(parser: argparse.ArgumentParser, default_text: str) -> None:
    """Add the repeatable `--trait`."""
    help_text = f"trait to analyse (default: {default_text}); repeatable"
    parser.add_argument("--trait", dest="traits", action="append", metavar="NAME", help=help_text)


def add_output_option(parser: argparse.ArgumentParser, flag: str, contents: str) -> None:
    """Add `flag`, which names a file for an additional table that `contents` describes."""
    parser.add_argument(flag, type=OutputPath, metavar="FILE", help=f"also write {contents}")


def add_figure_options(parser: argparse.ArgumentParser) -> None:
    """Add `--figure` and its options, which `write_figure` reads."""
    parser.add_argument("--figure", type=FigurePath, metavar="FILE", help="also write a figure, as .svg, .pdf or .png")
    parser.add_argument("--figure-name", metavar="NAME", help="figure to write (default: the main one)")
    parser.add_argument("--figure-width", choices=WIDTHS_MM, default="page", help="85 mm or 175 mm (default: page)")


def make_integer_parser(minimum: int, maximum: float = math.inf) -> Callable[[str], int]:
    """Return an argument type that accepts an integer from `minimum` to `maximum`."""

    def parse_integer(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) <= maximum:
            bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            raise argparse.ArgumentTypeError(f"expected an integer {bounds}, got '{text}'")
        return int(text)

    return parse_integer


def parse_fraction(text: str) -> float:
    """Parse `text` as a number from 0 to 1."""
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, such as 0.5, got '{text}'")


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse `NAME=VALUE`. The value is decoded as JSON if possible, and is otherwise a string."""
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as tuning=gcv, got '{text}'")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


_SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "out": {"type": OutputPath, "metavar": "FILE", "help": "output file (default: standard output)"},
    "seed": {"type": make_integer_parser(0), "default": 0, "help": "random seed (default: 0)"},
    "jobs": {"type": make_integer_parser(1), "metavar": "N", "help": "number of CPU cores to use (default: all)"},
    "scheduler": {"metavar": "ADDRESS", "help": "address of a Dask scheduler to run on; needs gpviz[cluster]"},
    "shrinkage": {
        "type": parse_fraction,
        "metavar": "A",
        "help": "shrink the marker correlations R of the cor transform to (1-A)R + AI",
    },
    "set": {
        "dest": "settings",
        "action": "append",
        "type": _parse_setting,
        "default": [],
        "metavar": "NAME=VALUE",
        "help": "hyperparameter for the models that have it, such as tuning=gcv or sweeps=paper; repeatable",
    },
    "h2": {"type": parse_fraction, "help": "heritability that the design assumes"},
    "population": {"metavar": "GROUP", "help": "analyse only the lines of this group"},
    "environment": {"metavar": "NAME", "help": "use only the records from this environment"},
    "n_groups": {"type": make_integer_parser(1), "metavar": "K", "help": "number of groups to infer from the markers"},
}


def add_shared_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the options `names`, which are keys of `_SHARED_OPTIONS`."""
    for name in names:
        parser.add_argument(to_flag(name), **_SHARED_OPTIONS[name])


def collect_keywords(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the arguments `names` that are not None, so that the library's defaults apply to the rest."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def validate_shrinkage(args: argparse.Namespace) -> None:
    """Raise `unused_shrinkage` if `--shrinkage` is given without a transform that uses it."""
    if getattr(args, "shrinkage", None) is not None:
        transforms = getattr(args, "transforms", None) or [getattr(args, "transform", None)]
        if {"cor", "all"}.isdisjoint(transforms):
            raise InputError(
                "unused_shrinkage",
                t"{Option('shrinkage')} applies only to the Cor transform. "
                t"Add {Option('transform', 'cor')}, or omit the shrinkage.",
            )


@contextmanager
def open_backend(args: argparse.Namespace) -> Iterator[Any]:
    """Yield the argument for `gpviz.workers`: a Dask client for `--scheduler`, or else the value of `--jobs`."""
    address = getattr(args, "scheduler", None)
    if address is None:
        yield getattr(args, "jobs", None)
        return
    try:
        client = Client(address, timeout="10s")
    except ImportError as error:
        raise InputError(
            "dask_not_installed",
            t"{Option('scheduler')} needs Dask. Install gpviz with its cluster extra: pip install '.[cluster]'",
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            "scheduler_unreachable", t"Cannot connect to a Dask scheduler at '{address}'. Check the address."
        ) from error
    with client:
        yield client
