"""Converting a call to ONNX, by the line under its op's `mapper` key."""

from __future__ import annotations

import builtins
import math
from functools import cache
from types import CodeType, SimpleNamespace
from typing import Any, Final

import numpy as np

from opwright.runtime import support
from opwright.runtime.bridges.onnx import (
    arithmetic,
    indexing,
    layers,
    reductions,
    special,
)
from opwright.runtime.bridges.onnx.operators import operator
from opwright.runtime.bridges.onnx.terms import Declined, Graph, Term, decline
from opwright.runtime.bridges.registry import Call, Done, Operand, Unsupported
from opwright.runtime.compiler.state.bytecode import names_in_code
from opwright.runtime.core.dtypes import FLOAT64, as_dtype, widened
from opwright.runtime.core.errors import DTypeError, KernelError, TraceError
from opwright.runtime.core.mappers import Mapper, find_mapper
from opwright.runtime.core.sizes import surely
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.widening import dtype_for_attrs

ONNX: Final = "onnx"
NO_COMPLEX: Final = "ONNX cannot compute with complex numbers"

# What takes several nodes, since no one operator gives Opwright's values.
_COMPOSE: Final = SimpleNamespace(
    **{
        name: function
        for module in (arithmetic, indexing, layers, reductions, special)
        for name, function in vars(module).items()
        if getattr(function, "__module__", "") == module.__name__ and name[0] != "_"
    }
)
_NAMES: Final = {
    "compose": _COMPOSE,
    "decline": decline,
    "math": math,
    "inf": math.inf,
    "nan": math.nan,
}


def convert(graph: Graph, call: Call) -> Done | Unsupported:
    op = call.op
    metas = [each.meta for each in flatten(call.inputs)] + flatten(call.outputs)
    if any([meta.dtype.kind == "c" for meta in metas]):
        return Unsupported(NO_COMPLEX)
    mapper = find_mapper(op, ONNX)
    if mapper is None:
        if op.random:
            return Unsupported("ONNX cannot draw the numbers that Opwright draws")
        return Unsupported(
            "it has no mapping to ONNX; give it a `formula` or a `mapper`"
        )
    taken = map_tensors(lambda operand: operand.meta, call.inputs)
    wide = dtype_for_attrs(op, taken, tuple(call.attrs.values()))
    if wide is FLOAT64:
        return Unsupported("an attribute is beyond the range of float32")
    graph.label, graph.reads_sizes = op.qualified_name, False

    def term(operand: Operand) -> Term:
        meta = operand.meta
        given = Term(graph, operand.handle.name, meta.dtype, meta, operand.constant)
        # Rounding once, at the end, is what kernels do.
        widens = op.accumulate or op.elementwise or wide is not None
        return given.to(widened(meta.dtype)) if widens else given

    outputs = map_tensors(lambda m: Term(graph, "", m.dtype, m), call.outputs)
    wanted = flatten(outputs)
    try:
        if all([_is_empty(each) for each in wanted]):
            results = [indexing.full(each, 0) for each in wanted]
        else:
            inputs = map_tensors(term, call.inputs)
            results = _results(_run(graph, mapper, call, inputs, outputs), outputs)
    except (Declined, TraceError) as reason:
        return Unsupported(str(reason))
    except Exception as error:
        raise KernelError(
            f"the mapping of {op.qualified_name} to ONNX fails: {error}"
        ) from error
    for result, output in zip(results, wanted, strict=True):
        output.name = result.to(output.dtype).name
        graph.take_sizes(output)
    return Done(*outputs, rebuild=graph.reads_sizes)


def _is_empty(term: Term) -> bool:
    """Runtimes are at their least reliable on these, and there is nothing to compute."""
    shape = term.meta.shape
    return surely(math.prod(shape) == 0) and "?" not in str(shape)


def _run(graph: Graph, mapper: Mapper, call: Call, inputs: Any, outputs: Any) -> Any:
    if not isinstance(mapper, str):
        return mapper(graph, *inputs, **call.attrs)
    code, fixed, operators = _compiled(mapper)
    names = fixed | {name: getattr(graph, name) for name in operators}
    names.update(zip([out.name for out in call.op.outputs], outputs, strict=True))
    names.update(zip(call.op.arguments, inputs, strict=False))
    return eval(code, names | call.attrs)


def _results(given: Any, outputs: Any) -> list[Term]:
    """A term for each tensor among `outputs`."""
    given = [given] if len(outputs) == 1 else given
    if not isinstance(given, list | tuple) or len(given) != len(outputs):
        raise ValueError(f"it must give {len(outputs)} results")
    results: list[Term] = []
    for result, output in zip(given, outputs, strict=True):
        if output is not None:
            results += result if isinstance(result, list | tuple) else [result]
    is_made = [isinstance(each, Term) and each.name for each in results]
    if len(results) != len(flatten(outputs)) or not all(is_made):
        raise ValueError("it must give a tensor for each result")
    return results


@cache
def _compiled(line: str) -> tuple[CodeType, dict[str, Any], list[str]]:
    """A line's code, the names that never vary, and the operators that it uses."""
    code = compile(line, "<mapper>", "eval")
    fixed, operators = dict(_NAMES), []
    for name in names_in_code(code):
        if operator(name):
            operators.append(name)
        elif name in support.__all__:
            fixed[name] = getattr(support, name)
        elif not hasattr(builtins, name) and (dtype := _dtype_called(name)):
            fixed[name] = dtype
    return code, fixed, operators


def _dtype_called(name: str) -> np.dtype[Any] | None:
    try:
        return dtype if (dtype := as_dtype(name)).name == name else None
    except DTypeError:
        return None
