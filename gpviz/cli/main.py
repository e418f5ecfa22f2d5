"""The entry point of the `gpviz` command. Imports are lazy, so that `gpviz --help` loads no numerical library."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from gpviz.metadata import VERSION
lazy from gpviz.cli.flags import FlagFormatter
lazy from gpviz.cli.options import open_backend, validate_shrinkage
lazy from gpviz.cli.output import print_message, show_progress, validate_output_paths
lazy from gpviz.errors import InputError
lazy from gpviz.runtime.executors import limit_blas_to_quota, workers

COMMANDS = {
    "serve": "open the dashboard",
    "inspect": "report what was read and what was dropped, as JSON",
    "save": "save the data and its filters as one project file",
    "impute": "impute missing calls, and report the accuracy on masked calls",
    "trial": "estimate line BLUPs and reliabilities from plot records",
    "markers": "list each marker's MAF, degree of tagging and LD weight",
    "design": "select a training set of lines to phenotype",
    "compare-designs": "compare training-set designs by predictive ability",
    "allocate": "allocate lines to the environments of a sparse trial",
    "cv": "cross-validate models and marker transforms",
    "gwas": "run a genome-wide association scan for a trait",
    "gxe": "estimate genetic correlations between environments, and stability",
    "predict": "predict the breeding value (GEBV) of every line",
    "shortlist": "rank candidates by a selection index and keep the best",
    "effects": "estimate the effect of each marker's counted allele",
    "crosses": "predict the mean, SD and usefulness of every cross",
    "mating-plan": "choose the most useful crosses under a limit on coancestry",
    "report": "write a self-contained HTML report",
}
_EXIT_INPUT_ERROR = 2
_EXIT_INTERRUPTED = 130


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Build the argument parser. Only the module of `command` is imported and adds its arguments."""
    parser = argparse.ArgumentParser(prog="gpviz", description="Genomic prediction for plant breeding.")
    parser.add_argument("--version", action="version", version=f"gpviz {VERSION}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == command:
            module = import_module(f"gpviz.cli.commands.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run, parser=subparser)
    return parser


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse `arguments`, and add `format_option`, which spells an `Option` as a flag of the parsed command."""
    args = build_parser(arguments[0]).parse_args(arguments)
    args.format_option = FlagFormatter(args.parser, model_settings=dict(getattr(args, "settings", ())))
    return args


def run_command(args: argparse.Namespace) -> None:
    """Validate `args` and run their command. Raise `InputError` for invalid input."""
    validate_shrinkage(args)
    validate_output_paths(args)
    limit_blas_to_quota()
    with open_backend(args) as backend, workers(backend), show_progress():
        args.run(args)


def _configure_process() -> None:
    """Apply the process-wide settings that are appropriate only if gpviz owns the process."""
    gc.set_threshold(50_000)  # Most objects are library state that lives until exit.
    atexit.register(gc.freeze)
    # Python's handler would wait for the running LAPACK call, and for every thread. Files are written atomically.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.warnoptions.append("ignore:resource_tracker")  # That subprocess would report its routine cleanup.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Invalid input prints a message and returns 2."""
    if arguments is None:
        _configure_process()
    args = parse_arguments((sys.argv[1:] if arguments is None else list(arguments)) or ["--help"])
    try:
        run_command(args)
    except InputError as error:
        print_message(f"Error: {error.format_text(args.format_option)}")
        return _EXIT_INPUT_ERROR
    except MemoryError:
        print_message("Error: There is not enough memory. Use fewer lines or markers, or a machine with more memory.")
        return _EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe.
        pass
    return 0
