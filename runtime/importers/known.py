"""What the lazy tensors of a program hold, as far as that is known before a call.

Model formats compute shapes with ordinary ops, and pass the result where our ops take
numbers. Those ops are followed here, on demand, with named sizes as elements.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import name_of
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.sizes import Condition, Size, largest, names_in, smallest
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.graph.running import compute

FEW = 64  # elements; a longer tensor is data, and no shape


class Known(NamedTuple):
    """The elements of a value. Each is a number, a size, or None if it is open."""

    array: Any  # of objects unless all are numbers; None if nothing is known
    # The inputs whose values, with all sizes, would settle it. None if data does.
    needs: frozenset[Value] | None = frozenset()

    @property
    def is_numeric(self) -> bool:
        return self.array is not None and self.array.dtype != object

    @property
    def is_settled(self) -> bool:
        if self.array is None or self.is_numeric:
            return self.is_numeric
        return all(each is not None for each in self.array.flat)


class Evaluator:
    def __init__(self, graph: Recorder) -> None:
        self._graph = graph
        self._makers: dict[Value, Node] = {}
        self._indexed = 0
        self._known: dict[Value, Known] = {}

    def maker(self, value: Value) -> Node | None:
        for node in self._graph.nodes[self._indexed :]:
            self._makers |= dict.fromkeys(flatten(node.outputs), node)
        self._indexed = len(self._graph.nodes)
        return self._makers.get(value)

    def __call__(self, wanted: Value) -> Known:
        known, stack = self._known, [wanted]
        while stack:
            value = stack[-1]
            maker = self.maker(value)
            if value in known:
                stack.pop()
            elif maker is None:
                known[value] = self._source(value)
            elif missing := [each for each in maker.reads() if each not in known]:
                stack += missing
            else:
                known.update(self._results(maker))
        return known[wanted]

    def _source(self, value: Value) -> Known:
        if (constant := self._graph.outside.constants.get(value)) is not None:
            return Known(constant._data)
        needs = frozenset([value]) if _is_short(value.meta) else None
        return Known(_open(value.meta), needs)

    def _results(self, node: Node) -> dict[Value, Known]:
        read = [self._known[value] for value in node.reads()]
        outputs: list[Value] = flatten(node.outputs)
        leaves = list(attr_leaves(node.attrs))
        names = names_in(*leaves, *[n for value in outputs for n in value.meta.shape])
        needs = [each.needs for each in read if each.needs is not None]
        is_data = len(needs) < len(read) or any(name[0] == "?" for name in names)
        arrays = None
        if not (node.op.random or Value in map(type, leaves)):
            inputs = map_tensors(lambda value: self._known[value].array, node.inputs)
            if not names and all(each.is_numeric for each in read):
                arrays = _computed(node, inputs)
            elif all(each.array is not None for each in read):
                if all(_is_short(value.meta) for value in outputs):
                    arrays = _followed(node, inputs)
        needed = None if is_data or node.op.random else frozenset().union(*needs)
        found = {}
        for at, value in enumerate(outputs):
            array = _tidy(arrays[at], value.meta) if arrays else _open(value.meta)
            result = Known(array)
            found[value] = result if result.is_numeric else Known(array, needed)
        return found


def _is_short(meta: TensorMeta) -> bool:
    return not meta.symbolic and meta.size <= FEW


def _open(meta: TensorMeta) -> Any:
    return np.full(meta.shape, None) if _is_short(meta) else None


def _tidy(result: Any, meta: TensorMeta) -> Any:
    array = np.asarray(result)
    if array.dtype == object:
        if any(each is None or isinstance(each, Size) for each in array.flat):
            return array.reshape(meta.shape)
    return array.astype(meta.dtype, copy=False).reshape(meta.shape)


def _computed(node: Node, arrays: Any) -> list[Any]:
    with captured_by(None):
        outputs = compute(node, map_tensors(asarray, arrays), node.attrs)
    return [tensor._data for tensor in flatten(outputs)]


def _followed(node: Node, inputs: Any) -> list[Any] | None:
    """The results of a node on sizes, if it is of those that shapes are made with."""
    name, meta = node.op.qualified_name, flatten(node.outputs)[0].meta
    if name == "full_int_array":
        return [np.array(node.attrs[0], object)] if _holds_sizes(meta) else None
    if name == "full" and _holds_sizes(meta):
        return [np.full(meta.shape, node.attrs[1], object)]
    if names_in(*attr_leaves(node.attrs)):
        return None
    if name in _MOVES:
        return _moved(node, inputs, _MOVES[name])
    if not all(_holds_sizes(value.meta) for value in node.reads()):
        return None
    if name == "cast":
        return [inputs[0]] if _holds_sizes(meta) else None
    if name in _ARITHMETIC:
        apply = np.frompyfunc(_unless_open(_ARITHMETIC[name]), len(inputs), 1)
        return [apply(*[each.astype(object) for each in inputs])]
    if name in _TOTALS and meta.size == 1 and _holds_sizes(meta):
        total = _unless_open(lambda *items: _TOTALS[name](items))(*inputs[0].flat)
        return [np.full(meta.shape, total, object)]
    return None


def _holds_sizes(meta: TensorMeta) -> bool:
    return name_of(meta.dtype) in ("int32", "int64")


def _moved(node: Node, inputs: Any, data: tuple[int, ...]) -> list[Any] | None:
    """Run an op that only moves elements on their numbers in a table."""
    table: list[Any] = []

    def numbered(array: Any) -> Any:
        start = len(table)
        table.extend(array.astype(object).flat)
        return np.arange(start, len(table)).reshape(array.shape)

    given = [
        map_tensors(numbered, [each])[0] if at in data else each
        for at, each in enumerate(inputs)
    ]
    if any(array.dtype == object for array in flatten(given)):
        return None
    elements = np.array(table, object)
    return [elements[places.ravel()] for places in _computed(node, given)]


def _unless_open(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*elements: Any) -> Any:
        if any(each is None for each in elements):
            return None
        with suppress(TraceError, ZeroDivisionError):
            result = function(*elements)
            return None if isinstance(result, Condition) else result
        return None

    return apply


# To ask whether a size is negative is to look for a marker such as -1. The answer is
# taken to be no, which each call then checks. Other comparisons stay open.
def _less(a: Any, b: Any) -> Any:
    return bool(a < b) if type(b) is int and b <= 0 else a < b


def _equal(a: Any, b: Any) -> Any:
    return bool(a == b) if type(b) is int and b < 0 else a == b


# For each op, the positions of the inputs whose elements it moves.
_MOVES = {"where": (1, 2)} | dict.fromkeys(
    "assign concat expand flatten flip gather index_get index_select reshape select "
    "slice split squeeze stack strided_slice take_along_axis tile transpose "
    "unsqueeze".split(),
    (0,),
)
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "neg": operator.neg,
    "abs": lambda a: largest(a, -a),
    "maximum": largest,
    "minimum": smallest,
    "equal": _equal,
    "not_equal": operator.ne,
    "less_than": _less,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}
_TOTALS: dict[str, Callable[..., Any]] = {
    "sum": sum,
    "prod": math.prod,
    "product": math.prod,
}
