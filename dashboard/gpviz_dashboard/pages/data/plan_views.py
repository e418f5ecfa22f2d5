"""The editable views of a `ReadPlan`: its open questions, and the role of each phenotype column."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any

import panel_material_ui as pmui

from gpviz.io.questions import Choice, Question
from gpviz.io.read_options import OPTION_LABELS
from gpviz.io.read_plan import OPTION_BY_COLUMN_ROLE
from gpviz.messages import OptionFormatter
from gpviz_dashboard.compat import escape_label
from gpviz_dashboard.frame import text
from gpviz_dashboard.pages.data.read_controls import create_field_row, create_form_field

_UNANSWERED = -1
_MAX_ROLE_MENUS = 24
_ROLE_LABELS = {"ID": "Line ID", "subblock": "Block within replicate", "row": "Field row", "column": "Field column"}


def create_question_views(
    questions: Sequence[Question], format_option: OptionFormatter, on_submit: Callable[[list[Choice]], None]
) -> list[Any]:
    """Create the evidence and a menu for each of `questions`, and one button that submits all answers."""
    if not questions:
        return []
    answers: dict[int, Choice] = {}
    button = pmui.Button(label="Apply answers", disabled=True, margin=(8, 0))
    button.on_click(lambda _: on_submit([answers[index] for index in sorted(answers)]))

    def set_answer(question_index: int, choice_index: int) -> None:
        answers.pop(question_index, None)
        if choice_index != _UNANSWERED:
            answers[question_index] = questions[question_index].choices[choice_index]
        button.disabled = not answers

    views = []
    for index, question in enumerate(questions):
        # A question without choices is answered with the control that its text names.
        message = question.evidence if question.choices else question
        markup = f"<p><b>{index + 1}.</b> {escape(message.format_text(format_option))}</p>"
        row = [text.create_html_pane(markup, styles={"flex": "1 1 320px"}, margin=(16, 0, 0, 0))]
        if question.choices:
            options = {_describe_choice(choice): number for number, choice in enumerate(question.choices)}
            menu = create_form_field(
                pmui.Select,
                f"answer-{index + 1}",
                partial(set_answer, index),
                label=f"Answer {index + 1}",
                options={"Choose": _UNANSWERED} | options,
                value=_UNANSWERED,
                styles={"flex": "0 1 440px"},
            )
            row.append(menu)
        views.append(create_field_row(row))
    return [*views, button]


def _describe_choice(choice: Choice) -> str:
    value = ", ".join(choice.value) if isinstance(choice.value, tuple) else choice.value
    setting = f"{OPTION_LABELS[choice.option]}: {value}"
    return escape_label(f"{choice.meaning[0].upper()}{choice.meaning[1:]} ({setting})" if choice.meaning else setting)


def create_role_menus(roles: Mapping[str, str], on_change: Callable[[str, str], None]) -> list[Any]:
    """Create a menu for each column in `roles`, which calls `on_change` with the column and its new role.

    In a wide table, only the first traits get a menu.
    """
    trait_menu_count = max(_MAX_ROLE_MENUS - sum(role != "trait" for role in roles.values()), 0)
    hidden_columns = [column for column, role in roles.items() if role == "trait"][trait_menu_count:]
    columns = [column for column in roles if column not in hidden_columns][: 2 * _MAX_ROLE_MENUS]
    menus = [
        create_form_field(
            pmui.Select,
            f"column-{index + 1}",
            partial(on_change, column),
            label=escape_label(column),
            options={
                _ROLE_LABELS.get(role, role.capitalize()): role for role in (*OPTION_BY_COLUMN_ROLE, roles[column])
            },
            value=roles[column],
            styles={"flex": "0 0 148px"},
        )
        for index, column in enumerate(columns)
    ]
    hint = f"{len(roles) - len(columns):,} more columns can be set under All options."
    return menus if len(columns) == len(roles) else [*menus, text.create_hint(hint)]
