"""The immutable `Project`: a dataset as it was read, the steps applied to it, named line sets and page settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpviz.core.dataset import Dataset
from gpviz.core.registry import Registry, RegistryEntry
from gpviz.errors import InputError
from gpviz.messages import format_count

STEP_OPERATIONS = Registry(
    "step",
    RegistryEntry("batch", "Batch", "gpviz.io.batch_step:append_batch"),
    RegistryEntry("exclude", "Exclusion", "gpviz.prepare.exclusions:exclude_samples"),
    RegistryEntry("field-trend", "Field trend", "gpviz.prepare.trials:remove_field_trend"),
    RegistryEntry("filter", "Filters", "gpviz.prepare.filters:apply_filters"),
)
"""The only functions that a step can call, in the order in which `Project.add_step` arranges them.

Each maps a dataset to a dataset. Its arguments may come from an untrusted file, so none may be opened as a path. The
names and the keywords are part of the project file format.
"""

MAX_SET_NAME_LENGTH = 80


@dataclass(frozen=True, eq=False)
class Step:
    """One call of the function `operation` of `STEP_OPERATIONS`, with the JSON values `arguments` as keywords."""

    operation: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    batch: Dataset | None = None  # A second dataset, which is passed after the first.
    sources: tuple[Any, ...] = ()  # The files from which `batch` was read, if still available. They are not saved.

    def apply_to(self, data: Dataset) -> Dataset:
        """Return the dataset that this step produces from `data`."""
        datasets = (data,) if self.batch is None else (data, self.batch)
        return STEP_OPERATIONS[self.operation].load()(*datasets, **self.arguments)


class StepRun(NamedTuple):
    """The input and the output of one execution of `step`."""

    step: Step
    input: Dataset
    output: Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Project:
    """The whole state of an analysis, as `save_project` writes it and `load_project` returns it.

    A project is immutable. Each method returns a new one, and runs the changed step and all later steps again.

    Attributes
    ----------
    source : Dataset
        The data as it was read. `source.history` records the file names and the reading options.
    steps : tuple of Step
        The batches, exclusions, field-trend corrections and filters, in order. Each has an `operation` and `arguments`.
    data : Dataset
        The result of applying `steps` to `source`. Pass it to any analysis.
    line_sets : mapping
        Lists of line IDs, by name. A set keeps the IDs of lines that a step has dropped.
    page_settings : mapping
        The values of the dashboard's controls, by page name and parameter name.

    Examples
    --------
    >>> project = gpviz.Project(gpviz.example("wheat", filtered=False)).set_step("filter", min_maf=0.2)
    >>> bool(project.data.genotypes.maf.min() >= 0.2)
    True
    >>> project = project.set_line_set("Checks", project.data.line_ids[:3])
    >>> len(project.line_sets["Checks"])
    3
    """

    source: Dataset
    steps: tuple[Step, ...] = ()
    line_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    page_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    _runs: tuple[StepRun, ...] = ()  # A run is reused while its step and its input are the same objects.

    def __post_init__(self) -> None:
        data, runs = self.source, []
        for step in self.steps:
            run = next((run for run in self._runs if run.step is step and run.input is data), None)
            runs.append(run or StepRun(step, data, step.apply_to(data)))
            data = runs[-1].output
        object.__setattr__(self, "_runs", tuple(runs))

    @classmethod
    def from_filtered(cls, data: Dataset, unfiltered: Dataset | None = None) -> Project:
        """Create a project whose `data` is `data`, which `apply_filters` produced from `unfiltered`, if given."""
        if unfiltered is None or unfiltered is data:
            return cls(data)
        step = Step("filter", get_recorded_filters(data))
        return cls(unfiltered, (step,), _runs=(StepRun(step, unfiltered, data),))

    @property
    def data(self) -> Dataset:
        return self._runs[-1].output if self._runs else self.source

    def find_steps(self, operation: str) -> list[Step]:
        """Return the steps of `operation`, in order."""
        return [step for step in self.steps if step.operation == operation]

    def add_step(self, step: Step) -> Project:
        """Return the project with `step` after the others of its operation, in the order of `STEP_OPERATIONS`."""
        return self._arrange_steps([*self.steps, step])

    def set_step(self, operation: str, /, **arguments: Any) -> Project:
        """Return the project with one step of `operation`, such as "filter", in place of all such steps."""
        step = Step(STEP_OPERATIONS[operation].name, arguments)
        return self._arrange_steps([*(other for other in self.steps if other.operation != step.operation), step])

    def remove_step(self, step: Step) -> Project:
        """Return the project without `step`, which is an element of `steps`."""
        return replace(self, steps=tuple(other for other in self.steps if other is not step))

    def _arrange_steps(self, steps: Iterable[Step]) -> Project:
        def get_rank(step: Step) -> int:
            return STEP_OPERATIONS.names.index(STEP_OPERATIONS[step.operation].name)

        return replace(self, steps=tuple(sorted(steps, key=get_rank)))

    def set_line_set(self, name: str, line_ids: Iterable[str]) -> Project:
        """Return the project with `line_ids` as the set `name`, or without that set if `line_ids` is empty."""
        if not 0 < len(name := name.strip()) <= MAX_SET_NAME_LENGTH:
            raise InputError("invalid_set_name", t"The name of a set must have 1 to {MAX_SET_NAME_LENGTH} characters.")
        line_sets = {**self.line_sets, name: list(dict.fromkeys(map(str, line_ids)))}
        return replace(self, line_sets={set_name: ids for set_name, ids in line_sets.items() if ids})

    def list_batches(self) -> list[tuple[str, list[str]]]:
        """Return the name and the added line IDs of each batch, starting with `source`. Empty if none was added."""
        batches = [
            (step.batch.name, list(output.line_ids[~output.line_ids.isin(step_input.line_ids)]))
            for step, step_input, output in self._runs
            if step.batch is not None
        ]
        return [(self.source.name, list(self.source.line_ids)), *batches] if batches else []

    def list_datasets(self) -> list[Dataset]:
        """Return every dataset that the project holds in memory."""
        batches = [step.batch for step in self.steps if step.batch is not None]
        return [self.source, *batches, *(run.output for run in self._runs)]

    def __repr__(self) -> str:
        counts = f"{format_count(len(self.steps), 'step')} and {format_count(len(self.line_sets), 'line set')}"
        return f"Project with {counts}. {self.data.summary()}"


def get_recorded_filters(data: Dataset) -> dict[str, Any]:
    """Return the filter arguments of the last call in `data.history` that applied filters."""
    for call in reversed(data.history.calls):
        if call.name in ("apply_filters", "load"):
            names = call.settings if call.name == "apply_filters" else ("preset", "min_maf", "max_missing")
            return {name: value for name in names if (value := call.settings.get(name)) is not None}
    return {}
