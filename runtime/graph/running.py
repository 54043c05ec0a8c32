"""Running a program, by calling an ordinary op for each node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core import dispatch
from opwright.runtime.core.errors import DeviceError, DTypeError, OpError, ShapeError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import (
    Condition,
    Dim,
    Size,
    evaluate,
    names_in,
    require,
)
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.nodes import Node, Value, attr_leaves, locate, map_attrs

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program

Sizes = dict[str, Dim]
Interpreter = Callable[[Node, Values, Values], Values]


class Step(NamedTuple):
    node: Node
    is_plain: bool  # single tensors in, one out, and no size to work out
    varies: bool  # its attributes hold sizes or values
    binds: bool  # its results have a size that no earlier value has
    conditions: list[Condition]  # those that can be checked once it has run
    spent: list[Value]  # nothing reads these afterwards


class Schedule(NamedTuple):
    conditions: list[Condition]  # those that the inputs decide
    steps: list[Step]


def new_sizes(program: Program) -> dict[str, int]:
    """For each size that depends on data, the position of the node that finds it."""
    given = [value.meta for value in (*program.inputs, *program.constants)]
    seen = {meta for meta in given if meta.symbolic}
    known = names_in(*[size for meta in seen for size in meta.shape])
    found: dict[str, int] = {}
    for at, node in enumerate(program.nodes):
        for value in flatten(node.outputs):
            if value.meta.symbolic and value.meta not in seen:
                seen.add(value.meta)
                for name in names_in(*value.meta.shape) - known:
                    found.setdefault(name, at)
    return found


@few_full_collections
def schedule(program: Program) -> Schedule:
    found = new_sizes(program)
    binders = set(found.values())
    due: dict[int, list[Condition]] = {}
    for condition in program.conditions:
        at = max([found.get(name, -1) for name in names_in(condition.size)], default=-1)
        due.setdefault(at, []).append(condition)
    read = set(program.results)
    steps = []
    for at in reversed(range(len(program.nodes))):
        node = program.nodes[at]
        spent = {*node.needs(), *flatten(node.outputs)} - read
        read |= spent
        varies = any([isinstance(a, Value | Size) for a in attr_leaves(node.attrs)])
        binds = at in binders
        singles = all([type(each) is Value for each in node.inputs + node.outputs])
        is_plain = singles and len(node.outputs) == 1 and not (varies or binds)
        steps.append(Step(node, is_plain, varies, binds, due.get(at, []), list(spent)))
    return Schedule(due.get(-1, []), steps[::-1])


def bind(sizes: Sizes, pairs: Iterable[tuple[str, TensorMeta, TensorMeta]]) -> None:
    """Match labelled metas with actual ones, and add the value of each new name."""
    pending = []
    for label, meta, actual in pairs:
        if meta is actual and not meta.symbolic:
            continue
        problem = f"{label} must be {meta}, but is {actual}"
        if meta.dtype != actual.dtype:
            raise DTypeError(problem)
        if meta.device != actual.device:
            raise DeviceError(problem)
        require(meta.ndim == actual.ndim, problem)
        for size, given in zip(meta.shape, actual.shape, strict=True):
            name = str(size)
            if name not in sizes and names_in(size) == {name}:
                sizes[name] = given
            else:
                pending.append((size, given, problem))
    for size, given, problem in pending:
        require(evaluate(size, sizes) == given, problem + _given(size, sizes))


def check(program: Program, conditions: list[Condition], sizes: Sizes) -> None:
    for condition in conditions:
        try:
            holds = condition.holds(sizes)
            if holds is not True:
                problem = f"the program needs {condition!r}"
                require(holds, problem + _given(condition.size, sizes))
        except ShapeError as error:
            locate(error, program.conditions[condition])
            raise


def _given(size: Dim, sizes: Sizes) -> str:
    names = sorted(names_in(size) & sizes.keys())
    return "".join(f", and {name} is {sizes[name]}" for name in names)


def run(
    program: Program,
    values: dict[Value, Tensor],
    sizes: Sizes,
    interpret: Interpreter,
) -> None:
    """Carry `values` from the inputs and constants to the results."""
    conditions, steps = program.schedule
    check(program, conditions, sizes)
    look_up = values.__getitem__
    for step in steps:
        node = step.node
        try:
            if step.is_plain:
                inputs = tuple(map(look_up, node.inputs))
                [values[node.outputs[0]]] = interpret(node, inputs, node.attrs)
            else:
                _run_step(step, values, sizes, interpret)
        except OpError as error:
            locate(error, node.source)
            raise
        if step.conditions:
            check(program, step.conditions, sizes)
        for value in step.spent:
            del values[value]


def _run_step(
    step: Step, values: dict[Value, Tensor], sizes: Sizes, interpret: Interpreter
) -> None:
    node = step.node
    attrs = attrs_at(node, values, sizes) if step.varies else node.attrs
    outputs = interpret(node, map_tensors(values.__getitem__, node.inputs), attrs)
    pairs = list(zip(flatten(node.outputs), flatten(outputs), strict=True))
    if step.binds or step.varies:
        label = f"the result of {node.op.qualified_name}"
        bind(sizes, [(label, value.meta, out._meta) for value, out in pairs])
    values.update(pairs)


def attrs_at(node: Node, values: dict[Value, Tensor], sizes: Sizes) -> Values:
    return map_attrs(
        lambda a: values[a] if type(a) is Value else evaluate(a, sizes), node.attrs
    )


def compute(node: Node, inputs: Values, attrs: Values) -> Values:
    """The outputs of a node, as its op or the twin of its primitive gives them."""
    return _caller(node.op)(inputs, attrs)


def twin_attrs(primitive: Op, attrs: Values) -> Values:
    """The attributes with which the twin of a primitive does the same."""
    given = {a.name: value for a, value in zip(primitive.attrs, attrs, strict=True)}
    twin = primitive.sibling(primitive.twin_of or "")
    return tuple([given.get(a.name, a.default) for a in twin.attrs])


@cache
def _caller(op: Op) -> Callable[[Values, Values], Values]:
    if op.twin_of:
        twin = op.sibling(op.twin_of)
        call = _caller(twin)
        if len(op.attrs) == len(twin.attrs):
            return call
        return lambda inputs, attrs: call(inputs, twin_attrs(op, attrs))
    is_plain = not (op.updates or op.name.endswith("_"))
    if is_plain and len(op.outputs) == 1 and not op.outputs[0].intermediate:
        function = op.function
        return lambda inputs, attrs: (function(*inputs, *attrs),)
    updated = {source for source, _ in op.updates}

    def apply(inputs: Values, attrs: Values) -> Values:
        # A node changes nothing; the program has recorded the write separately.
        own: list[Any] = [
            map_tensors(std.assign, [value])[0] if p.name in updated else value
            for p, value in zip(op.inputs, inputs, strict=True)
        ]
        return dispatch.apply(op, (*own, *attrs))

    return apply
