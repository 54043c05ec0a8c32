"""`generated/interface.json`: what the generator reads of a library that is imported."""

from __future__ import annotations

import json
from typing import Any, Final

from opwright.codegen.model.resolved import Callee, Interface

VERSION: Final = 1  # of the runtime that the templates are written for


def to_json(interface: Interface, comment: str) -> str:
    """One line for each function and op, so that a change gives a small diff."""
    encode = json.JSONEncoder(check_circular=False).encode
    rows = [encode(callee[1:]) for callee in interface.ops.values()]
    fields = {
        "comment": json.dumps(comment),
        "interface": VERSION,
        "rules": json.dumps(dict(sorted(interface.rules.items())), indent=0),
        "kernels": json.dumps(dict(sorted(interface.kernels.items())), indent=0),
        "methods": json.dumps(sorted(interface.methods), indent=0),
        "ops": "[\n" + ",\n".join(rows) + "\n]",
    }
    lines = ",\n".join(f'"{key}": {text}' for key, text in fields.items())
    return f"{{\n{lines}\n}}\n"


def from_json(library: str, text: bytes) -> Interface:
    data = json.loads(text)
    ops = {row[1]: Callee(library, *_frozen(row)) for row in data["ops"]}
    methods = frozenset(data["methods"])
    return Interface(library, ops, data["rules"], data["kernels"], methods)


def _frozen(items: list[Any]) -> tuple[Any, ...]:
    return tuple([_frozen(each) if type(each) is list else each for each in items])
