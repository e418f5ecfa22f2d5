"""`ReadPlan`: how a set of files would be read, and what is still unclear about them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.file_roles import assign_file_roles
from gpviz.io.load import load
from gpviz.io.phenotypes.trial_layout import OPTION_BY_ROLE
from gpviz.io.questions import AmbiguousInput, Choice, Question, open_read_log
from gpviz.io.read_options import FILE_ROLES, OPTION_SPECS, ReadOptions
from gpviz.io.sources import InputFile, Upload
from gpviz.messages import OptionFormatter, format_keyword

OPTION_BY_COLUMN_ROLE = {
    "ID": "id_column",
    "trait": "extra_traits",
    **OPTION_BY_ROLE,
    "group": "group_column",
    "covariate": "covariates",
    "factor": "factors",
    "standard error": "se_column",
    "weight": "weight_column",
    "ignored": "ignored_columns",
}
"""The option that gives a phenotype column each role."""

_COMBINABLE_ROLES = ("environment", "year", "block", "subblock")


@dataclass(frozen=True, eq=False, repr=False)
class ReadPlan:
    """The role of each file and column, and all open questions. Create one with `gpviz.inspect_files`.

    Attributes
    ----------
    files : mapping
        The source for each file argument of `load`: `genotypes`, `map`, `phenotypes`, `groups` or `pedigree`.
    roles : pandas.DataFrame
        `file` (the argument), `column` and `role`, such as ID, trait, environment, block, covariate, standard error,
        parent1 or ignored. The role of a column that a question is about is provisional.
    options : mapping
        The reading options that are set.
    questions : tuple of Question
        The open questions, each with its `option`, `choices` and `evidence`.
    data : Dataset or None
        The unfiltered dataset, if no question is open.
    """

    files: Mapping[str, Any]
    roles: pd.DataFrame
    options: Mapping[str, Any]
    questions: tuple[Question, ...]
    data: Dataset | None

    def get_column_roles(self, file: str = "phenotypes") -> dict[str, str]:
        """Return the role of each column of `file`, by heading."""
        return dict(self.roles.loc[self.roles["file"] == file, ["column", "role"]].itertuples(index=False))

    def apply_choices(self, *choices: Choice) -> ReadPlan:
        """Return the plan that results from adding `choices`, which answer some of `questions`, to `options`."""
        return inspect_files(**self.files, **merge_choices(self.options, choices))

    def load(self, **options: Any) -> Dataset:
        """Call `gpviz.load` with the files and options of the plan, and with further `options`."""
        return load(**{**self.files, **self.options, **options})

    def format_text(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return the roles and the questions, with each option spelled by `format_option`."""
        lines = []
        for file_role, source in self.files.items():
            lines.append(f"{file_role.capitalize()}: {_describe_source(source)}")
            roles = self.roles[self.roles["file"] == file_role].groupby("role", sort=False)["column"]
            lines += [f"  {role}: {', '.join(columns)}" for role, columns in roles]
        questions = AmbiguousInput(self.questions).format_text(format_option) if self.questions else "No questions."
        return "\n".join([*lines, questions])

    def __repr__(self) -> str:
        return self.format_text()


def _describe_source(source: Any) -> str:
    if isinstance(source, list | tuple):
        return ", ".join(map(_describe_source, source))
    if isinstance(source, Upload | InputFile):
        return source.name
    return type(source).__name__ if hasattr(source, "shape") or isinstance(source, Mapping) else str(source)


def merge_choices(options: Mapping[str, Any], choices: Iterable[Choice]) -> dict[str, Any]:
    """Return `options` with `choices` applied. Values of a repeatable option, and environment columns, accumulate."""
    merged, is_env_chosen = dict(options), False
    for choice in choices:
        name, value = choice.option, choice.value
        if OPTION_SPECS[name].is_repeatable:
            items = OPTION_SPECS[name].normalize_value(value)
            value = list(dict.fromkeys([*OPTION_SPECS[name].normalize_value(merged.get(name)), *items]))
        elif name == "env_column":
            parts: Sequence[str] = f"{merged[name]}+{value}".split("+") if is_env_chosen else [value]
            value, is_env_chosen = "+".join(dict.fromkeys(part for part in parts if part != "none")) or "none", True
        merged[name] = value
    return ReadOptions.from_dict(merged).to_dict()


def assign_column_role(options: Mapping[str, Any], roles: Mapping[str, str], column: str, role: str) -> dict[str, Any]:
    """Return `options` changed so that the phenotype `column` has `role`. `roles` are those that `options` give."""
    merged = dict(options)
    for name in {*OPTION_BY_COLUMN_ROLE.values(), "trait_columns", "parent_columns"} & merged.keys():
        if OPTION_SPECS[name].is_repeatable:
            merged[name] = [item for item in merged[name] if column not in (item, item.rpartition("=")[2])]
        elif name == "parent_columns":
            merged[name] = None if column in merged[name] else merged[name]
        else:
            parts = [part for part in merged[name].split("+") if part != column]
            merged[name] = None if merged[name] == column else "+".join(parts)
    name = "trait_columns" if role == "trait" and merged.get("trait_columns") else OPTION_BY_COLUMN_ROLE[role]
    peers = [other for other in roles if roles[other] == role and other != column] if role in _COMBINABLE_ROLES else []
    return merge_choices(merged, [Choice("+".join([*peers, column]), option=name)])


def inspect_files(*files: Any, **arguments: Any) -> ReadPlan:
    """Read input files as `load` would, and return the role of each file and column with all open questions.

    Parameters
    ----------
    *files : path
        Input files in any order, whose roles are detected from their content. A single file is the genotypes.
    **arguments
        Files by role, such as `phenotypes=`, and the reading options of `load`.

    Returns
    -------
    ReadPlan
        The plan. Answer its questions with `apply_choices` or with options, and get the dataset with its `load`.

    Raises
    ------
    InputError
        Any error of `load` that no option resolves, `no_genotype_file` or `duplicate_file_role`.

    Examples
    --------
    >>> from gpviz_data import FILES
    >>> plan = gpviz.inspect_files(FILES / "plots.csv", FILES / "genotypes.vcf")
    >>> plan.questions, plan.get_column_roles()["block"]
    ((), 'block')
    >>> plan.load().traits
    ['Yield', 'Height']
    """
    sources = {role: source for role in FILE_ROLES if (source := arguments.pop(role, None)) is not None}
    detected = {"genotypes": files[0]} if len(files) == 1 and "genotypes" not in sources else assign_file_roles(files)
    if file_roles := sorted(detected.keys() & sources.keys()):
        raise InputError("duplicate_file_role", t"Two files were supplied as the {file_roles:items}. Keep one of them.")
    sources = {role: source for role in FILE_ROLES if (source := (detected | sources).get(role)) is not None}
    if "genotypes" not in sources:
        raise InputError("no_genotype_file", t"None of the files was recognized as genotypes. Add one.")
    options = ReadOptions.from_dict(arguments).to_dict()
    data, questions = None, tuple[Question, ...]()
    with open_read_log() as log:
        try:
            data = load(**sources, **options, filtered=False)
        except AmbiguousInput as error:
            questions = error.questions
    rows = [(file, column, role) for file, roles in log.column_roles.items() for column, role in roles.items()]
    return ReadPlan(sources, pd.DataFrame(rows, columns=["file", "column", "role"]), options, questions, data)
