"""The schema of a project file, as `docs/projects.md` specifies it.

Every key here is part of the format, and must stay readable even if the attribute that it fills is renamed. A new
attribute gets a new key whose absence means its default, so that older files still open.
"""

import json
from collections.abc import Callable, Mapping
from string.templatelib import Interpolation, Template
from typing import Any, NamedTuple
from zipfile import ZipFile

import pandas as pd

from gpviz.core.arguments import decode_argument, encode_argument
from gpviz.core.dataset import Dataset, SimulationTruth
from gpviz.core.genotypes import Genotypes
from gpviz.core.phenotypes import GROUP_EFFECTS, RESPONSES, Phenotypes
from gpviz.core.project import STEP_OPERATIONS, Step
from gpviz.core.provenance import Provenance
from gpviz.core.receipt import DropReason, Receipt
from gpviz.io import limits
from gpviz.io.project_arrays import read_array, read_table, require_type, write_array, write_table
from gpviz.messages import Message, Note, Option


class Codec(NamedTuple):
    """The functions that convert a value to a JSON node and back. Both take the archive that holds the arrays."""

    write: Callable[[Any, Any], Any]
    read: Callable[[Any, Any], Any]


def _create_scalar_codec(value_type: type) -> Codec:
    return Codec(lambda value, _: value_type(value), lambda node, _: require_type(node, value_type))


def _create_choice_codec(choices: tuple[str, ...]) -> Codec:
    return Codec(lambda value, _: value, lambda node, _: choices[choices.index(node)])


def _create_optional_codec(codec: Codec) -> Codec:
    return Codec(
        lambda value, archive: None if value is None else codec.write(value, archive),
        lambda node, archive: None if node is None else codec.read(node, archive),
    )


def _create_sequence_codec(codec: Codec, sequence_type: type = tuple) -> Codec:
    return Codec(
        lambda items, archive: [codec.write(item, archive) for item in items],
        lambda node, archive: sequence_type(codec.read(item, archive) for item in require_type(node, list)),
    )


def _create_mapping_codec(codec: Codec) -> Codec:
    return Codec(
        lambda items, archive: {key: codec.write(item, archive) for key, item in items.items()},
        lambda node, archive: {key: codec.read(item, archive) for key, item in require_type(node, dict).items()},
    )


def _create_pairs_codec(key_codec: Codec, value_codec: Codec) -> Codec:
    return Codec(
        lambda items, archive: [
            [key_codec.write(key, archive), value_codec.write(items[key], archive)] for key in items
        ],
        lambda node, archive: {key_codec.read(key, archive): value_codec.read(item, archive) for key, item in node},
    )


def _create_record_codec(build: Callable[..., Any], codecs: Mapping[str, Codec]) -> Codec:
    """Store the attributes that `codecs` names as a JSON object, and pass those present to `build` on reading."""
    return Codec(
        lambda record, archive: {key: codec.write(getattr(record, key), archive) for key, codec in codecs.items()},
        lambda node, archive: build(**{key: codecs[key].read(item, archive) for key, item in node.items()}),
    )


def _write_message(message: Message, _: ZipFile) -> dict[str, Any]:
    parts = [
        part if isinstance(part, str) else {"option": part.name, "value": encode_argument(part.value, "value")}
        for part in message.list_parts()
    ]
    fields = {name: encode_argument(value, name) for name, value in message.fields.items()}
    node = {"code": message.code, "text": parts, "fields": fields}
    return (
        node | {"topic": message.topic, "is_warning": bool(message.is_warning)} if isinstance(message, Note) else node
    )


def _read_template(node: dict[str, Any]) -> Template:
    return Template(
        *(
            part if isinstance(part, str) else Interpolation(Option(require_type(part["option"], str), part["value"]))
            for part in node["text"]
        )
    )


def _read_note(node: dict[str, Any], _: ZipFile) -> Note:
    code, topic = require_type(node["code"], str), require_type(node["topic"], str)
    return Note(code, topic, _read_template(node), is_warning=bool(node["is_warning"]), **_read_fields(node))


def _read_drop_reason(node: dict[str, Any], _: ZipFile) -> DropReason:
    return DropReason(require_type(node["code"], str), _read_template(node), **_read_fields(node))


def _read_fields(node: dict[str, Any]) -> dict[str, Any]:
    return {name: decode_argument(value) for name, value in node["fields"].items()}


def _read_history(node: dict[str, Any], _: ZipFile) -> Provenance:
    history = Provenance.from_json(json.dumps(node))
    if not all(call.module.startswith("gpviz.") for call in history):  # Show Python offers the calls as a program.
        raise ValueError("the history names a function outside gpviz")
    return history


def _write_genotypes(genotypes: Genotypes, archive: ZipFile) -> dict[str, Any]:
    return {
        "line_ids": genotypes.line_ids.tolist(),
        "markers": write_table(genotypes.markers, archive),
        "ploidy": int(genotypes.ploidy),
        "map_unit": genotypes.map_unit,
        "calls": write_array(genotypes.read_calls(), archive),
    } | ({"phase": write_array(genotypes.read_phase(), archive)} if genotypes.has_phase else {})


def _read_genotypes(node: dict[str, Any], archive: ZipFile) -> Genotypes:
    line_ids, markers = _TEXTS.read(node["line_ids"], archive), read_table(node["markers"], archive)
    limits.check_shape("project", len(line_ids), len(markers))
    if require_type(node["ploidy"], int) < 1:
        raise ValueError("the ploidy is not positive")
    calls, map_unit = read_array(node["calls"], archive), _MAP_UNIT.read(node["map_unit"], archive)
    phase = read_array(node["phase"], archive).T if "phase" in node else None
    return Genotypes.from_array(calls.T, line_ids, markers, ploidy=node["ploidy"], map_unit=map_unit, phase=phase)


def _build_phenotypes(**attributes: Any) -> Phenotypes:
    phenotypes = Phenotypes(**attributes)
    row_counts = {len(table) for table in attributes.values() if isinstance(table, pd.DataFrame)}
    has_numeric_traits = all(dtype.kind == "f" for dtype in phenotypes.values.dtypes)
    if len(row_counts) > 1 or "line" not in phenotypes.layout or not has_numeric_traits:
        raise ValueError("the phenotype tables are inconsistent")
    return phenotypes


_TEXT, _INTEGER = _create_scalar_codec(str), _create_scalar_codec(int)
_TEXTS = _create_sequence_codec(_TEXT)
_MAP_UNIT = _create_choice_codec(("bp", "cM"))
_JSON_OBJECT = Codec(lambda value, _: encode_argument(value, "value"), lambda node, _: require_type(node, dict))
_TABLE = Codec(write_table, read_table)
_OPTIONAL_TABLE = _create_optional_codec(_TABLE)
_SERIES = Codec(
    lambda series, archive: write_table(series.to_frame(series.name), archive),
    lambda node, archive: read_table(node, archive).iloc[:, 0],
)
_DROP_REASON = Codec(_write_message, _read_drop_reason)

GENOTYPES_ATTRIBUTES = (
    "line_ids",
    "markers",
    "ploidy",
    "map_unit",
    "_phase",
    "_storage",
    "_marker_rows",
    "_line_columns",
)
"""The attributes that `_write_genotypes` stores. The last three are stored together as `calls`."""

PHENOTYPES_CODECS = {
    "layout": _TABLE,
    "values": _TABLE,
    "standard_errors": _OPTIONAL_TABLE,
    "weights": _OPTIONAL_TABLE,
    "covariates": _OPTIONAL_TABLE,
    "spatial_traits": _TEXTS,
}
RECEIPT_CODECS = {
    "lines_read": _INTEGER,
    "markers_read": _INTEGER,
    "dropped_markers": _create_pairs_codec(_DROP_REASON, _INTEGER),
    "dropped_lines": _create_pairs_codec(_DROP_REASON, _TEXTS),
    "notes": _create_sequence_codec(Codec(_write_message, _read_note)),
}
TRUTH_CODECS = {"values": _TABLE, "qtl": _TABLE, "gxe": _OPTIONAL_TABLE}
DATASET_CODECS = {
    "genotypes": Codec(_write_genotypes, _read_genotypes),
    "receipt": _create_record_codec(Receipt, RECEIPT_CODECS),
    "phenotypes": _create_optional_codec(_create_record_codec(_build_phenotypes, PHENOTYPES_CODECS)),
    "user_groups": _create_optional_codec(_SERIES),
    "imputation_reliability": _create_optional_codec(_SERIES),
    "pedigree": _OPTIONAL_TABLE,
    "response": _create_choice_codec(RESPONSES),
    "group_effect": _create_optional_codec(_create_choice_codec(GROUP_EFFECTS)),
    "truth": _create_optional_codec(_create_record_codec(SimulationTruth, TRUTH_CODECS)),
    "name": _TEXT,
    "is_simulated": _create_scalar_codec(bool),
    "is_response_stated": _create_scalar_codec(bool),
    "history": Codec(lambda history, _: json.loads(history.to_json()), _read_history),
}
_DATASET = _create_record_codec(Dataset, DATASET_CODECS)
_STEP_CODECS = {
    "operation": _create_choice_codec(tuple(STEP_OPERATIONS.names)),
    "arguments": _JSON_OBJECT,
    "batch": _create_optional_codec(_DATASET),
}
STATE_CODECS = {
    "steps": _create_sequence_codec(_create_record_codec(Step, _STEP_CODECS)),
    "line_sets": _create_mapping_codec(_create_sequence_codec(_TEXT, list)),
    "page_settings": _create_mapping_codec(_JSON_OBJECT),
}
STATE = _create_record_codec(dict, STATE_CODECS)
"""The attributes of a project other than its source. Unless a step has a batch, they need no archive."""

PROJECT = _create_record_codec(dict, {"source": _DATASET, **STATE_CODECS})
"""Writes a `Project`, and reads the keyword arguments that recreate it."""
