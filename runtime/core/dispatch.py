"""The one slow path behind every wrapper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from opwright.runtime.core.attributes import attr_leaves, coerce, leaf_types
from opwright.runtime.core.capturing import arm, capturing
from opwright.runtime.core.dtypes import NUMBER_DTYPES
from opwright.runtime.core.errors import OpError, ShapeError, TraceError, blame
from opwright.runtime.core.execution import execute
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.inference import describe_call
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import NO_SHORTCUTS, Op, Values
from opwright.runtime.core.operands import operands
from opwright.runtime.core.plans import Plan, keep_plan, make_plan
from opwright.runtime.core.sizes import Size, surely
from opwright.runtime.core.staging import Staging, under_way
from opwright.runtime.core.storage import watches
from opwright.runtime.core.tape import recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import Trace, ambient, flatten, newest_trace
from opwright.runtime.core.views import link, write_all
from opwright.runtime.core.watching import note_draw, note_use
from opwright.runtime.core.widening import in_wider_dtype

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Result = TypeVar("Result")  # whatever the calling wrapper is declared to return
# These always mean what they mean now, so they can key a plan as they were given.
_PLAIN = frozenset([*NUMBER_DTYPES, str, type, type(None)])
_NO_NAMES: frozenset[str] = frozenset()


def call(op: Op, *arguments: Any) -> Result:  # type: ignore[type-var]
    """What the wrapper of `op` returns: its outputs, less the intermediate ones."""
    result: Result
    if graph := capturing():
        result = op.lazy(graph, *arguments)
        return result
    if op.shortcuts is NO_SHORTCUTS and not under_way:
        arm(op)
    plan = _known(op, arguments)
    if plan is None and (trace := _taker(arguments)):
        result = op.lazy(trace, *arguments)
        return result
    result = op.visible(_apply(op, arguments, plan))
    return result


def _known(op: Op, arguments: Values) -> Plan | None:
    if watches:
        note_use(arguments)
    if (op.random or under_way) and ambient.get():
        return None
    try:
        plan = op.plans.get(op.reader.key(*arguments))
    except (AttributeError, TypeError):  # something is not yet a tensor or a tuple
        return None
    if op.random and plan:
        note_draw()
    return plan


def _taker(arguments: Values) -> Trace | None:
    """The newest trace among the arguments, if it takes calls as they were made."""
    trace = None
    for given in arguments:
        if isinstance(given, TensorBase) and given._key is None:
            if given._data is None:  # a stale view, whose trace is yet to be seen
                return None
            if trace is None or given._data.trace.level > trace.level:
                trace = given._data.trace
    return trace if trace and trace.takes_calls else None


def delegate(name: str, *arguments: Any) -> Any:
    """Every output of another library's op, whose extra arguments keep their defaults."""
    op = find_op(name)
    rest = op.attrs[len(arguments) - len(op.inputs) :]
    outputs = apply(op, (*arguments, *[attr.default for attr in rest]))
    return outputs[0] if len(outputs) == 1 else outputs


def apply(op: Op, arguments: Values) -> Values:
    """Every output of `op` for the arguments that a caller passed."""
    return _apply(op, arguments, None if capturing() else _known(op, arguments))


def _apply(op: Op, arguments: Values, plan: Plan | None) -> Values:
    if plan and plan.direct:
        read = op.reader
        if not (read.is_tracked(*arguments) and recording()):
            try:
                return plan.direct.launch(read.arrays(*arguments))
            except (OpError, OverflowError):
                pass  # the long way says what is wrong
    count = len(op.inputs)
    inputs, given = arguments[:count], arguments[count:]
    if plan is None or (op.takes_lists and tuple in map(type, inputs)):
        inputs = operands(op, *inputs)
    try:
        attrs = (
            plan.attrs_for(op, given) if plan else tuple(map(coerce, op.attrs, given))
        )
    except OpError as error:
        blame(error, op.qualified_name)
        raise
    try:
        if plan is not None:
            outputs = execute(op, plan, inputs, attrs)
        elif not all([isinstance(each, TensorBase) for each in flatten(inputs)]):
            return in_wider_dtype(op, inputs, attrs, lambda x: apply(op, x + given))
        elif op.align and attrs[op.arguments.index(op.align) - count] != -1:
            return _aligned(op, inputs, attrs)
        else:
            outputs = _unplanned(op, inputs, attrs, given)
    except OpError as error:
        blame(error, describe_call(op, inputs, attrs))
        raise
    if op.view:
        link(outputs[0], inputs[0], op, attrs)
    return _updated(op, inputs, attrs, outputs) if op.updates else outputs


def _unplanned(op: Op, inputs: Values, attrs: Values, given: Values) -> Values:
    is_plain = _PLAIN.issuperset(leaf_types(given))
    leaves = [] if is_plain else list(attr_leaves(attrs))
    lazy: list[Any] = leaves and [x for x in leaves if isinstance(x, TensorBase)]
    symbolic = leaves and [x for x in leaves if isinstance(x, Size)]
    trace = newest_trace(flatten(inputs) + lazy)
    around = ambient.get()
    creates = around and around.takes_creation and not op.inputs
    if op.random or creates or type(around) is Staging or (symbolic and trace is None):
        if around and (trace is None or around.level > trace.level):
            trace = around
        if trace is None and symbolic:
            raise TraceError(f"the size {symbolic[0]} has no value outside its capture")
    if (graph := capturing()) and (trace is None or trace.level < graph.level):
        trace = graph
    if trace is not None:
        return trace.apply(op, inputs, attrs)
    if op.twin_of:
        raise TraceError(
            f"a primitive exists only in programs; to compute now, use {op.twin_of}"
        )
    if op.random:
        note_draw()
    tensors = _NO_NAMES if is_plain else _given_as_tensors(op, given)
    key = op.reader.key(*inputs, *attrs)
    stored = (key, tensors) if tensors else key
    plan = op.plans.get(stored) or make_plan(op, metas_of(inputs), attrs, tensors)
    outputs = execute(op, plan, inputs, plan.attrs_for(op, attrs), given)
    if not is_plain:
        given = tuple(map(_with_ints, given))
        is_plain = _PLAIN.issuperset(leaf_types(given))
    keep_plan(op, plan, stored, op.reader.key(*inputs, *given) if is_plain else stored)
    return outputs


def _given_as_tensors(op: Op, given: Values) -> frozenset[str]:
    return frozenset(
        [op.attrs[at].name for at in op.per_call if isinstance(given[at], TensorBase)]
    )


def _with_ints(value: Any) -> Any:
    """With Python's integers for NumPy's, which find the same entry of a table."""
    if type(value) is list or type(value) is tuple:
        return tuple(map(_with_ints, value))
    return int(value) if isinstance(value, np.integer) else value


def _aligned(op: Op, inputs: Values, attrs: Values) -> Values:
    """Place the operand of lower rank at an axis of the other, then apply `op`."""
    at = op.arguments.index(op.align or "") - len(inputs)
    short = int(inputs[1].ndim <= inputs[0].ndim)
    tensor, rank, axis = inputs[short], inputs[1 - short].ndim, attrs[at]
    shape = list(tensor.shape)
    while shape and axis + len(shape) > rank and surely(shape[-1] == 1):
        shape.pop()
    if not 0 <= axis <= rank - len(shape):
        name = op.inputs[short].name
        raise ShapeError(f"{name} does not fit at axis {axis} of {rank} dimensions")
    placed = tensor.reshape(shape + [1] * (rank - axis - len(shape)))
    arguments = [*inputs, *attrs]
    arguments[short], arguments[len(inputs) + at] = placed, -1
    outputs = apply(op, tuple(arguments))
    gradient_of = op.gradient_of or [None] * len(outputs)
    return tuple(
        out.reshape(tensor.shape) if name == op.inputs[short].name else out
        for out, name in zip(outputs, gradient_of, strict=True)
    )


def _updated(op: Op, inputs: Values, attrs: Values, outputs: Values) -> Values:
    """Store the outputs that are declared to live in an input's memory."""
    results = dict(zip([out.name for out in op.outputs], outputs, strict=True))
    is_due = not op.shape.update_if or op.shape.update_if(*metas_of(inputs), *attrs)
    stores = []
    for source, name in op.updates:
        target: Tensor | None = inputs[op.arguments.index(source)]
        if target is not None and results[name] is not None:
            if is_due:
                new = results[name]
                is_bare = new._key and not new._node
                stores.append((target, new if is_bare else new.detach()))
            results[name] = target
    write_all(stores, op.qualified_name)
    return tuple(results.values())
