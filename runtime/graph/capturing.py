"""Turning a function into a program, or into the metas of its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.errors import OpError, TraceError
from opwright.runtime.core.keys import spelled
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.trees import Structure, flatten_tree, unflatten_tree
from opwright.runtime.core.views import fresh
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.inferring import infer_anew
from opwright.runtime.graph.nodes import Value, op_of
from opwright.runtime.graph.program import Program, Update
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.graph.repeats import can_replace, firsts

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_TENSORS = (TensorMeta, TensorBase, np.ndarray)
_results: dict[Any, TensorMeta] = {}  # of `infer`


def capture(function: Callable[..., Any], *arguments: Any) -> Program:
    """The program that `function` runs for arguments like these.

    An argument is a `TensorMeta`, an example tensor or array, or tuples, lists and
    dicts of those. Anything else is passed as it is, and must be the same at each
    call. Tensors that the function closes over are copied into the program.

    If one example is given twice, the function is called again with two tensors. Should
    it tell the difference, each call of the program must give one tensor twice too.
    """
    program = _capture(function, arguments, Recorder())
    if not program.repeats:
        return program
    try:
        general = _capture(function, arguments, Recorder(), keeps_repeats=False)
    except Exception:  # the function may insist on one tensor, in whatever way
        return program
    return general if can_replace(general, program) else program


def infer(function: Callable[..., Any], *arguments: Any) -> Any:
    """What `function` returns, with a `TensorMeta` for each tensor. No op runs."""
    try:
        key = function, *[
            a if isinstance(a, TensorMeta) else spelled(a) for a in arguments
        ]
        known = _results.get(key)
    except TypeError:
        pass
    else:
        if known is None and (known := _of_one_op(function, arguments)) is not None:
            remember(_results, key, known)
        if known is not None:
            return known
    program = _capture(function, arguments, Recorder(copies=False))
    metas = [value.meta for value in program.outputs]
    leaves = interleave(metas, program.static_outputs)
    return unflatten_tree(program.out_structure, leaves)


def _of_one_op(function: Any, arguments: Values) -> TensorMeta | None:
    """The result of a plain call of an op, which needs no capture and never changes."""
    op = op_of(function)
    if op is None or len(op.outputs) != 1 or op.takes_lists or op.updates:
        return None
    count = len(op.inputs)
    inputs, given = arguments[:count], arguments[count:]
    if len(inputs) < count or len(given) > len(op.attrs) or (given and op.align):
        return None
    # Of inputs with one shape, an elementwise op's result depends only on the dtypes.
    is_uniform = op.elementwise and count and not (given or op.shape.check)
    key: Values = (op,)
    for meta in inputs:
        if not isinstance(meta, TensorMeta):
            return None
        is_uniform = is_uniform and not meta.symbolic and meta.shape == inputs[0].shape
        key += (meta.dtype_and_device,)
    if is_uniform and (like := _results.get(key)):
        return meta_of(inputs[0].shape, like.dtype, like.device)
    result = _inferred(op, inputs, given)
    if is_uniform and result:
        remember(_results, key, result)
    return result


def _inferred(op: Op, inputs: Values, given: Values) -> TensorMeta | None:
    try:
        given += tuple([attr.default for attr in op.attrs[len(given) :]])
        inferred = infer_anew(op, inputs, tuple(map(coerce, op.attrs, given)))
    except OpError:
        return None  # the capture says what is wrong
    [result] = inferred.outputs
    return result if inferred.reusable and isinstance(result, TensorMeta) else None


@few_full_collections
def _capture(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    graph: Recorder,
    keeps_repeats: bool = True,
) -> Program:
    examples, static_inputs, in_structure = _split(arguments)
    metas = [m if isinstance(m, TensorMeta) else asarray(m)._meta for m in examples]
    inputs = [Value(meta, graph) for meta in metas]
    tensors = list(map(graph.tensor, inputs))
    places = firsts(examples if keeps_repeats else metas)
    try:
        with graph.opened():
            leaves = interleave([tensors[at] for at in places], static_inputs)
            lazy = unflatten_tree(in_structure, leaves)
            results, static_outputs, out_structure = _split(function(*lazy), False)
            outputs = [graph.value(fresh(asarray(each))) for each in results]
            updates = _updates(graph, inputs, tensors)
            del results, lazy, leaves
        graph.outside.refuse_late_writes()
        graph.outside.refuse_lost_writes()
        graph.assume_overheard(inputs)
        return Program(
            inputs,
            graph.nodes,
            outputs,
            graph.outside.constants,
            graph.conditions,
            in_structure,
            out_structure,
            static_inputs,
            static_outputs,
            updates,
            graph.outside.closure,
            getattr(function, "__name__", "program"),
            list(graph.outside.observed.values()),
            tuple([(at, first) for at, first in enumerate(places) if first != at]),
        )
    finally:
        graph.release()


def _split(
    tree: Any, metas: bool = True
) -> tuple[list[Any], dict[int, Any], Structure]:
    """The tensors in a tree, its other leaves by position, and its structure."""
    leaves, structure = flatten_tree(tree)
    kinds = _TENSORS if metas else _TENSORS[1:]
    tensors = [leaf for leaf in leaves if isinstance(leaf, kinds)]
    statics = {at: v for at, v in enumerate(leaves) if not isinstance(v, kinds)}
    return tensors, statics, structure


def _updates(
    graph: Recorder, inputs: list[Value], tensors: list[Tensor]
) -> dict[Value, Update]:
    updates = {}
    for at, (value, tensor) in enumerate(zip(inputs, tensors, strict=True)):
        if tensor._data is not value:
            if tensor._view or tensor._meta.dtype != value.meta.dtype:
                raise TraceError(
                    f"the function changes the shape or dtype of its input {at} in "
                    "place, which a program cannot do; use the out-of-place op"
                )
            updates[value] = Update(graph.value(tensor), id(tensor) in graph.written)
    return updates
