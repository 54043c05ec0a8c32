"""The JSON Schema of a spec file and the table of keys, both from `parse.keys`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from opwright.codegen.diagnostics import CODES
from opwright.codegen.model.resolved import Library
from opwright.codegen.model.spec import DTYPE_KINDS, DTYPES, FUSIONS
from opwright.codegen.parse import keys, values

Schema: TypeAlias = dict[str, Any]


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _mapping(value: Schema) -> Schema:
    merges: Schema = {"<<": {}}
    return {"type": "object", "properties": merges, "additionalProperties": value}


def _any_of(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


# The parser takes every scalar as text, whatever type YAML would give it.
_TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
_TEXTS = _any_of(_TEXT, _list(_TEXT))
_DTYPE: Schema = {"enum": [*DTYPE_KINDS, *DTYPES]}
_DTYPES = _any_of(_DTYPE, {"type": "string", "pattern": ","}, _list(_DTYPE))
_FLAG_WORDS = "^(true|false|yes|no|on|off|True|False|Yes|No|On|Off)$"
_FORMS: dict[keys.Reader, Schema] = {
    values.flag: {"type": ["boolean", "string", "null"], "pattern": _FLAG_WORDS},
    values.fusion: {"enum": [*FUSIONS]},
    values.steps: _any_of(_TEXT, _mapping(_TEXT)),
    values.assignments: _mapping(_TEXT),
    values.roles: _mapping(_TEXT),
    values.bounds: _mapping(
        _any_of(_list(_TEXT) | {"minItems": 2, "maxItems": 2}, {"const": "samples"})
    ),
    values.enums: _mapping(_TEXTS),
    values.dtypes: _any_of(_DTYPES, _mapping(_DTYPES)),
    values.samples: _any_of(_mapping(_TEXT), _list(_mapping(_TEXT))),
    **dict.fromkeys(
        (values.text, values.name, values.word, values.function, values.selector), _TEXT
    ),
    **dict.fromkeys((values.expression, values.array_expression, values.call), _TEXT),
    **dict.fromkeys(
        (values.names, values.texts, values.arrows, values.methods), _TEXTS
    ),
    **dict.fromkeys((values.conditions, values.kernel_function), _TEXTS),
}


def _subkeys(name: str) -> dict[str, keys.Key] | None:
    """The table for the mapping under a key, which is named after that key."""
    table = getattr(keys, name.upper().removesuffix("S"), None)
    return table if isinstance(table, dict) else None


def _object(table: dict[str, keys.Key]) -> Schema:
    properties = {}
    for name, key in table.items():
        form = _FORMS.get(key.read, {})
        if subkeys := _subkeys(name):
            form = _mapping(_object(subkeys)) if name[-1] == "s" else _object(subkeys)
        properties[name] = {"description": key.doc, **form}
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": {"^(x-|<<$)": {}},
        "additionalProperties": False,
    }


def schema() -> Schema:
    entry = _object(keys.ENTRY) | {
        "type": "object",
        "dependencies": {"op": ["args", "output"], "backward_op": ["forward"]},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Opwright specs",
        "type": ["array", "null"],
        "items": entry,
    }


def _rows(table: dict[str, keys.Key], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, key in table.items():
        yield prefix + name, key.doc.replace("|", "\\|")
        if subkeys := _subkeys(name):
            each = "NAME." if name[-1] == "s" else ""
            yield from _rows(subkeys, f"{prefix}{name}.{each}")


def context(library: Library) -> dict[str, Any]:
    """The values for the templates of the `schema` target."""
    return {"schema": schema(), "keys": list(_rows(keys.ENTRY)), "codes": CODES}
