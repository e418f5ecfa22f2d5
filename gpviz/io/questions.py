"""Open questions about input files, and the log that collects them while the files are read.

A reader that meets an ambiguity calls `ask_question` and continues with a provisional reading, so that one pass finds
every question. A reader that acts on an option calls `mark_applied`, so that an option with no effect can be refused.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Any

from gpviz.errors import InputError
from gpviz.messages import Message, Option


@dataclass(frozen=True)
class Choice:
    """One answer to a `Question`.

    Attributes
    ----------
    value : str or tuple of str
        The value for `option`. If the option takes a list, the value is added to it.
    meaning : str
        When this answer is right. It may be empty.
    option : str
        The keyword of `load` to set.
    """

    value: Any
    meaning: str = ""
    option: str = ""


class Question(Message):
    """An ambiguity in the input files, which one reading option resolves.

    Attributes
    ----------
    option : str
        The keyword of `load` that the question is about.
    choices : tuple of Choice
        The possible answers, each with an `option`, a `value` and a `meaning`.
    evidence : Message
        What was found in the files.
    code : str
        A stable identifier of the kind of ambiguity, such as `ambiguous_map_unit`.
    fields : mapping
        The values that the evidence is about, by name.
    """

    def __init__(
        self, option: str, choices: Iterable[Choice | str], evidence: Template, *, code: str, **fields: Any
    ) -> None:
        self.option, self.evidence = option, Message(code, evidence, **fields)
        self.choices = tuple(
            Choice(choice.value, choice.meaning, choice.option or option)
            if isinstance(choice, Choice)
            else Choice(choice, "", option)
            for choice in choices
        )
        answers = [
            t"{Option(choice.option, choice.value)}{f' ({choice.meaning})' if choice.meaning else ''}"
            for choice in self.choices
        ]
        *others, last = answers or [t"{Option(option)}"]
        listing = t"{others:join , } or {last}" if others else last
        super().__init__(code, t"{self.evidence} Set {listing}.")
        self.fields = self.evidence.fields


class AmbiguousInput(InputError):
    """An `InputError` for files that can be read in more than one way.

    Its `code` and `fields` are those of the first question.

    Attributes
    ----------
    questions : tuple of Question
        Every open question.
    """

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = tuple(questions)
        items = [t"\n{number}. {question}" for number, question in enumerate(questions, 1)]
        text = t"The files raise {len(items)} questions.{items:join}" if len(items) > 1 else t"{questions[0]}"
        super().__init__(questions[0].code, text)
        self.fields = questions[0].fields


@dataclass
class ReadLog:
    """The open questions, the applied options and the column roles of one pass over the input files."""

    questions: list[Question] = field(default_factory=list)
    applied_options: set[str] = field(default_factory=set)
    column_roles: dict[str, dict[str, str]] = field(default_factory=dict)  # By file role, then by heading.

    def raise_questions(self) -> None:
        """Raise `AmbiguousInput` if any question is open."""
        if self.questions:
            raise AmbiguousInput(self.questions)


_ACTIVE_LOG: ContextVar[ReadLog | None] = ContextVar("read_log", default=None)


@contextmanager
def open_read_log() -> Iterator[ReadLog]:
    """Collect questions in a new log, without raising them. An enclosing log receives only the column roles."""
    enclosing_log = _ACTIVE_LOG.get()
    log = ReadLog(column_roles=enclosing_log.column_roles if enclosing_log else {})
    token = _ACTIVE_LOG.set(log)
    try:
        yield log
    finally:
        _ACTIVE_LOG.reset(token)


@contextmanager
def collect_questions() -> Iterator[ReadLog]:
    """Raise all questions of the block as one `AmbiguousInput` at its end.

    An `InputError` that follows a question may be caused by the provisional reading, so the questions replace it.
    """
    with open_read_log() as log:
        try:
            with defer_questions():
                yield log
        except InputError:
            if not log.questions:
                raise
    log.raise_questions()


@contextmanager
def defer_questions() -> Iterator[None]:
    """Record the questions of an `AmbiguousInput` that ends the block, so that the other files are still read."""
    try:
        yield
    except AmbiguousInput as error:
        for question in error.questions:
            ask_question(question)


def ask_question(question: Question) -> None:
    """Record `question` once, after which the caller continues provisionally. Without an active log, raise it.

    A reader that has no provisional reading raises `AmbiguousInput([question])` instead.
    """
    if (log := _ACTIVE_LOG.get()) is None:
        raise AmbiguousInput([question])
    if all(str(question) != str(recorded) for recorded in log.questions):
        log.questions.append(question)


def mark_applied(*option_names: str) -> None:
    """Record that the current reader honours `option_names`, whether or not they are set."""
    if (log := _ACTIVE_LOG.get()) is not None:
        log.applied_options.update(option_names)


def record_column_roles(file_role: str, roles: Mapping[str, str]) -> None:
    """Record the role of each heading in the file that is the argument `file_role` of `load`."""
    if (log := _ACTIVE_LOG.get()) is not None:
        log.column_roles[file_role] = dict(roles)
