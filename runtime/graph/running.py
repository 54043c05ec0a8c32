"""Running a program, by calling an ordinary op for each node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core.attributes import attr_leaves, map_attrs
from opwright.runtime.core.errors import DeviceError, DTypeError, OpError, ShapeError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pure import outputs_of, wrapper_of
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
from opwright.runtime.graph.nodes import Node, Value, locate

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program

Sizes = dict[str, Dim]
Interpreter = Callable[[Node, Values, Values], Values]


class Step(NamedTuple):
    node: Node
    # For single tensors in, one out, and no size to work out: a wrapper and its attributes.
    direct: tuple[Callable[..., Any], Values] | None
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
        direct = None if varies or binds else _direct(node)
        steps.append(Step(node, direct, varies, binds, due.get(at, []), list(spent)))
    return Schedule(due.get(-1, []), steps[::-1])


def _direct(node: Node) -> tuple[Callable[..., Any], Values] | None:
    function = wrapper_of(node.op.original)
    if function and {*map(type, node.inputs + node.outputs)} == {Value}:
        return function, twin_attrs(node.op, node.attrs)
    return None


def bind(sizes: Sizes, pairs: Iterable[tuple[str, TensorMeta, TensorMeta]]) -> None:
    """Match labelled metas with actual ones, and add the value of each new name."""
    pending = []
    for label, meta, actual in pairs:
        if meta is actual and not meta.symbolic:
            continue
        if meta.dtype_and_device != actual.dtype_and_device or meta.ndim != actual.ndim:
            raise _misfit(label, meta, actual)
        for size, given in zip(meta.shape, actual.shape, strict=True):
            name = str(size) if type(size) is Size else None
            if name and name not in sizes and size.terms == {(name,): 1}:
                sizes[name] = given
            elif size is not given or name:
                pending.append((size, given, label, meta, actual))
    for size, given, label, meta, actual in pending:
        if (fits := evaluate(size, sizes) == given) is not True:
            require(fits, f"{_misfit(label, meta, actual)}{_given(size, sizes)}")


def _misfit(label: str, meta: TensorMeta, actual: TensorMeta) -> OpError:
    problem = f"{label} must be {meta}, but is {actual}"
    if meta.dtype != actual.dtype:
        return DTypeError(problem)
    return (DeviceError if meta.device != actual.device else ShapeError)(problem)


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
    interpret: Interpreter | None = None,
) -> None:
    """Carry `values` from the inputs and constants to the results, by default eagerly."""
    conditions, steps = program.schedule
    if conditions:
        check(program, conditions, sizes)
    look_up = values.__getitem__
    for step in steps:
        node, direct, _, _, conditions, spent = step
        try:
            if direct is None:
                _run_step(step, values, sizes, interpret or compute)
            elif interpret is None:
                function, attrs = direct
                values[node.outputs[0]] = function(*map(look_up, node.inputs), *attrs)
            else:
                inputs = tuple(map(look_up, node.inputs))
                [values[node.outputs[0]]] = interpret(node, inputs, node.attrs)
        except OpError as error:
            locate(error, node.source)
            raise
        if conditions:
            check(program, conditions, sizes)
        for value in spent:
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
    op = node.op
    if op.twin_of:
        op, attrs = op.original, twin_attrs(op, attrs)
    return outputs_of(op, inputs, attrs)


def twin_attrs(primitive: Op, attrs: Values) -> Values:
    """The attributes with which the twin of a primitive does the same."""
    twin = primitive.original
    if len(twin.attrs) == len(attrs):
        return attrs
    given = {a.name: value for a, value in zip(primitive.attrs, attrs, strict=True)}
    return tuple([given.get(a.name, a.default) for a in twin.attrs])
