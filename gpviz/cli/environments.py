"""The repeatable `--environment` of commands that analyse each environment separately."""

import argparse
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

lazy import pandas as pd

from gpviz.cli.output import write_additional_tables, write_table
from gpviz.errors import InputError
from gpviz.messages import Option


def add_environments_option(parser: argparse.ArgumentParser) -> None:
    """Add the repeatable `--environment`."""
    help_text = "use only the records from this environment; repeat it to analyse several, each separately"
    parser.add_argument("--environment", dest="environments", action="append", metavar="NAME", help=help_text)


def run_by_environment[R](args: argparse.Namespace, analyse: Callable[..., R]) -> list[R]:
    """Return `analyse(environment=name)` for each distinct `--environment`, or for None if there is none."""
    environments = list(dict.fromkeys(args.environments or [None]))
    if len(environments) > 1 and args.figure is not None:
        raise InputError(
            "figure_with_several_environments",
            t"{Option('figure')} shows one {Option('environment')}, got {environments:items}. "
            t"Run the command once for each.",
        )
    return [analyse(environment=environment) for environment in environments]


def write_combined_tables(results: list[Any], args: argparse.Namespace, *names: str) -> None:
    """Write the main table and the requested tables `names`, each with the rows of all `results` by `environment`."""

    def combine_tables(name: str) -> pd.DataFrame:
        if results[0].environment is None:
            return getattr(results[0], name)
        tables = [getattr(result, name).assign(environment=result.environment) for result in results]
        return pd.concat(tables, ignore_index=True)

    write_table(combine_tables("table"), args)
    requested_tables = {name: combine_tables(name) for name in names if getattr(args, name) is not None}
    write_additional_tables(SimpleNamespace(**requested_tables), args, *requested_tables)
