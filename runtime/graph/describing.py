"""A program as plain data, and back.

Metas, ops, sources and sets of attributes are listed once and referred to by position.
So are values, whose list holds the position of each one's meta.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections import defaultdict, namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core import sizes
from opwright.runtime.core.creation import tensor
from opwright.runtime.core.dtypes import as_dtype
from opwright.runtime.core.library import STANDARD, find_op
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Condition, Real, Size
from opwright.runtime.core.tracing import map_tensors
from opwright.runtime.core.trees import Branch, Structure
from opwright.runtime.graph.nodes import (
    Node,
    Origin,
    ProgramError,
    Source,
    Value,
    attrs_key,
)
from opwright.runtime.graph.program import Program, Update

_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, dict, type(None))}


def signature(op: Op) -> str:
    """What a saved node relies on. Defaults are no part of it: a node has none."""

    def tensors(params: Any) -> list[str]:
        return [f"Tensor{'[]' * p.is_list}{'?' * p.optional} {p.name}" for p in params]

    arguments = tensors(op.inputs) + [f"{attr.type} {attr.name}" for attr in op.attrs]
    return f"({', '.join(arguments)}) -> {', '.join(tensors(op.outputs))}"


class _Table(dict[Any, int]):
    """Gives each new key the next position, and lists what `spell` makes of it."""

    def __init__(self, spell: Callable[[Any], Any]) -> None:
        self.rows: list[Any] = []
        self._spell = spell

    def __missing__(self, key: Any) -> int:
        return self.add(key, key)

    def add(self, key: Any, item: Any) -> int:
        if key not in self:
            self.rows.append(self._spell(item))
            self[key] = len(self.rows) - 1
        return self[key]


def describe(program: Program) -> tuple[dict[str, Any], list[memoryview]]:
    """Data for JSON, and the little-endian bytes of each constant."""

    def plain(item: Any) -> Any:
        if item is None or type(item) in (bool, int, str):
            return item
        if type(item) is float:  # JSON has no NaN or infinity
            is_negative_nan = math.isnan(item) and math.copysign(1, item) < 0
            return {"float": "-nan" if is_negative_nan else repr(item)}
        if type(item) is complex:
            return {"complex": [plain(item.real), plain(item.imag)]}
        if type(item) is tuple:
            return list(map(plain, item))
        if type(item) is Value:
            return {"value": values[item]}
        if isinstance(item, np.dtype):
            return {"dtype": item.name}
        if isinstance(item, Real | sizes.Apply):
            return {"apply": [item.function, plain(item.left), plain(item.right)]}
        if isinstance(item, Size):
            terms = [[n, *map(factor, key)] for key, n in item.terms.items()]
            return {"sum": terms}
        raise ProgramError(f"a file cannot hold {item!r}, a {type(item).__name__}")

    def factor(item: Any) -> Any:
        if not isinstance(item, str):
            return plain(item)
        return {"name": f"?{unknowns[item]}" if item[0] == "?" else item}

    def tree(structure: Structure) -> Any:
        if structure is None:
            return None
        kind = getattr(structure.kind, "_fields", structure.kind.__name__)
        if type(kind) is str and _CONTAINERS.get(kind) is not structure.kind:
            raise ProgramError(f"a file cannot hold a {kind}; use a list or a tuple")
        return [kind, plain(structure.keys), list(map(tree, structure.children))]

    def positions(tensors: Values) -> Values:
        if list in map(type, tensors):
            return map_tensors(position, tensors)
        return tuple(map(position, tensors))

    def call(node: Node) -> Values:
        at = known_attrs.get(id(node.attrs))  # equal calls mostly share the one tuple
        inputs = positions(node.inputs)
        if at is None:
            at = known_attrs[id(node.attrs)] = attrs.add(
                attrs_key(node.attrs), node.attrs
            )
        row = ops[node.op], inputs, at, positions(node.outputs), sources[node.source]
        return (*row, wholes[node.origin[0]], node.origin[1]) if node.origin else row

    unknowns = _Table(str)
    metas = _Table(lambda meta: [plain(meta.shape), meta.dtype.name, meta.device])
    values = defaultdict[Any, int | None](itertools.count().__next__, {None: None})
    position, known_attrs = values.__getitem__, dict[int, int]()
    ops = _Table(lambda op: [op.qualified_name, signature(op)])
    attrs, sources, wholes = _Table(plain), _Table(lambda each: each), _Table(call)
    description = {
        "name": program.name,
        "inputs": [values[value] for value in program.inputs],
        "constants": [values[value] for value in program.constants],
        "nodes": list(map(call, program.nodes)),
        "outputs": [values[value] for value in program.outputs],
        "updates": [[values[k], values[v], r] for k, (v, r) in program.updates.items()],
        "conditions": [
            [plain(size), relation, sources[source]]
            for (size, relation), source in program.conditions.items()
        ],
        "in_structure": tree(program.in_structure),
        "out_structure": tree(program.out_structure),
        "static_inputs": plain(tuple(program.static_inputs.items())),
        "static_outputs": plain(tuple(program.static_outputs.items())),
        "origins": wholes.rows,
        "attrs": attrs.rows,
        "sources": sources.rows,
        "ops": ops.rows,
        "values": [metas[value.meta] for value in values if value is not None],
        "metas": metas.rows,
    }
    if program.repeats:
        description["repeats"] = program.repeats
    arrays = [constant.numpy() for constant in program.constants.values()]
    return description, list(map(_bytes_of, arrays))


def rebuild(description: dict[str, Any], data: bytes) -> Program:
    """The program that `describe` described. It has yet to be verified."""
    names: dict[str, Size] = {}
    values: list[Value] = []

    def parsed(item: Any) -> Any:
        if type(item) is list:
            return tuple(map(parsed, item))
        if type(item) is not dict:
            return item
        [(tag, content)] = item.items()
        return readers[tag](content)

    def name(text: str) -> Size:
        if text not in names:  # a size found at run time gets a name of this process
            is_unknown = text[0] == "?"
            names[text] = sizes.unknown() if is_unknown else TensorMeta([text]).shape[0]
        return names[text]

    def tree(row: Any) -> Structure:
        if row is None:
            return None
        kind, keys, children = row
        is_named = type(kind) is list
        container = _named_tuple(kind) if is_named else _CONTAINERS[kind]
        if type(keys) is not list:
            raise TypeError("the keys of a container are no list")
        count = {dict: len(keys), type(None): 0}.get(container, len(children))
        if len(children) != (len(kind) if is_named else count):
            raise ValueError("a container has the wrong number of items")
        return Branch(container, parsed(keys), tuple(map(tree, children)))

    def call(row: list[Any]) -> Node:
        op, inputs, at, outputs, source, *origin = row
        return Node(
            ops[op],
            map_tensors(values.__getitem__, inputs),
            attrs[at],
            map_tensors(values.__getitem__, outputs),
            sources[source],
            Origin(wholes[origin[0]], origin[1]) if origin else None,
        )

    readers: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "complex": lambda parts: complex(*parsed(parts)),
        "value": lambda at: values[at],
        "dtype": lambda text: as_dtype(str(text)),
        "apply": lambda row: _applied(row[0], *parsed(row[1:])),
        "sum": lambda rows: _polynomial(parsed(rows)),
        "name": name,
    }
    ops = [_op(*row) for row in description["ops"]]
    metas = [
        TensorMeta(parsed(s), str(d), str(at)) for s, d, at in description["metas"]
    ]
    values += [Value(metas[at]) for at in description["values"]]
    attrs = parsed(description["attrs"])
    sources = [
        None if row is None else Source(str(row[0]), int(row[1]))
        for row in description["sources"]
    ]
    wholes = [call(row[:5]) for row in description["origins"]]
    constants, offset = {}, 0
    for value in [values[at] for at in description["constants"]]:
        meta = value.meta
        array = np.frombuffer(data, meta.dtype, meta.size, offset).reshape(meta.shape)
        constants[value] = tensor(_little_endian(array), None, meta.device)
        offset += array.nbytes
    conditions = {
        _condition(parsed(size), relation): sources[source]
        for size, relation, source in description["conditions"]
    }
    return Program(
        [values[at] for at in description["inputs"]],
        list(map(call, description["nodes"])),
        [values[at] for at in description["outputs"]],
        constants,
        conditions,
        tree(description["in_structure"]),
        tree(description["out_structure"]),
        dict(parsed(description["static_inputs"])),
        dict(parsed(description["static_outputs"])),
        {values[k]: Update(values[v], bool(r)) for k, v, r in description["updates"]},
        name=str(description["name"]),
        repeats=tuple([(int(a), int(b)) for a, b in description.get("repeats", ())]),
    )


def _op(name: str, saved: str) -> Op:
    library = name.rpartition(".")[0] or STANDARD
    if library not in sys.modules:
        raise ProgramError(f"it uses the op {name}; import {library} first")
    try:
        op = find_op(name)
    except ImportError:
        raise ProgramError(f"it uses the op {name}, but {library} has no ops") from None
    if signature(op) != saved:
        raise ProgramError(
            f"the signature of {name} has changed from {saved} to {signature(op)}; "
            "capture the function again"
        )
    return op


def _applied(function: str, left: Any, right: Any) -> Size:
    """Only what arithmetic on sizes can give, since a rule may work it out again."""
    kinds = {type(left), type(right)}
    is_whole = kinds <= {int, Size}
    if not kinds <= {int, float, Size, Real} or not kinds & {Size, Real}:
        raise TypeError(f"{function} is not applied to a size and a number")
    if function == "//" and not is_whole:
        raise TypeError("only whole sizes have a floor division")
    size = sizes.applied(function, left, right)
    is_fraction = function == "/" or (function == "**" and sizes.surely(right < 0))
    if isinstance(size, Real) and is_whole and not is_fraction:
        raise ValueError("a size is not multiplied out")
    return size


def _polynomial(rows: Any) -> Size:
    """Built at once: adding up its terms would take quadratic time."""
    terms = {}
    for count, *factors in rows:
        if type(count) is not int or not count:
            raise ValueError(f"{count!r} is no coefficient")
        terms[tuple(sorted(map(_factor, factors), key=str))] = count
    if len(terms) < len(rows) or not any(terms):
        raise ValueError("a size is not simplified")
    return Size(terms)


def _factor(size: Size) -> sizes.Factor:
    [((factor,), count)] = size.terms.items()
    if count != 1:
        raise ValueError("a size is not multiplied out")
    return factor


def _condition(size: Any, relation: str) -> Condition:
    if not isinstance(size, Size) or relation not in ("==", "!=", ">=", ">"):
        raise ValueError("a condition is not one on sizes")
    return Condition(size, relation)


def _named_tuple(fields: list[str]) -> type:
    return namedtuple("Record", fields)


def _bytes_of(array: Any) -> memoryview:
    """With no copy, if it is in row-major order."""
    return np.ravel(_little_endian(array)).view("uint8").data


def _little_endian(array: Any) -> Any:
    return array if sys.byteorder == "little" else array.byteswap()
