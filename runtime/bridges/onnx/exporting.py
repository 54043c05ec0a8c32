"""`to_onnx`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from opwright.runtime.bridges.converting import Conversion, trial
from opwright.runtime.bridges.lowering import Lowered, lower
from opwright.runtime.bridges.onnx import needed
from opwright.runtime.bridges.onnx.files import save_apart, save_whole
from opwright.runtime.bridges.onnx.mapping import NO_COMPLEX, convert
from opwright.runtime.bridges.onnx.models import (
    declared,
    embed,
    model_of,
)
from opwright.runtime.bridges.onnx.terms import Graph, Term
from opwright.runtime.bridges.registry import Built, Call, Done, Subgraph, Unsupported
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import FLOAT64, INT64
from opwright.runtime.core.errors import ArgumentError, KernelError, OpError
from opwright.runtime.core.sizes import Condition, Real, Size, names_in
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from onnx import ModelProto

PROTOBUF_LIMIT: Final = 2**31 - 2**20  # bytes, with room for the weights' headers
_TARGET: Final = "an ONNX model"
_RELATIONS: Final = {
    "==": "Equal",
    "!=": "Equal",
    ">=": "GreaterOrEqual",
    ">": "Greater",
}


class ExportError(OpError, NotImplementedError):
    """A program cannot be said in ONNX. `reasons` has the ops at fault, by name."""

    def __init__(self, message: str, reasons: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = dict(reasons or {})


class _Model(Graph, Subgraph):
    def convert(self, call: Call) -> Done | Unsupported:
        return convert(self, call)

    def build(self, outputs: list[Any]) -> Built:
        raise TypeError("an exported model is not run here")


def to_onnx(
    program: Program,
    path: str | os.PathLike[str] | None = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    external_data: bool | None = None,
) -> ModelProto:
    """`program` as an ONNX model, which is also written to `path` if that is given.

    Its inputs and outputs are the program's tensors in order, and after the outputs
    comes the new value of each input that is changed in place. With `external_data`,
    by default if they pass 2 GB, the weights go to a second file: `path` + `.data`.
    """
    if not isinstance(program, Program):
        kind = type(program).__name__
        raise ArgumentError(f"to_onnx needs a Program, not a {kind}; use capture first")
    needed("onnx")
    inputs = _names("input", input_names, len(program.inputs))
    outputs = _names("output", output_names, len(program.results))
    if len({*inputs, *outputs}) < len(inputs) + len(outputs):
        raise ArgumentError("each input and output needs a name of its own")
    model, weights = _converted(program, inputs, outputs)
    _check(model, weights)
    size = model.ByteSize() + sum(array.nbytes for array in weights.values())
    is_large = size > PROTOBUF_LIMIT
    if is_large and (path is None or external_data is False):
        raise ArgumentError(
            f"the model takes {size} bytes, and ONNX holds 2 GB in one piece; give a "
            "path, and leave external_data on"
        )
    if is_large or external_data:
        if path is None:
            raise ArgumentError("external_data needs a path")
        save_apart(model, weights, Path(path))
        return model
    if path is not None:
        save_whole(model, weights, Path(path))
    for name, array in weights.items():
        embed(model, name, array)
    return model


def _names(kind: str, given: Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        return [f"{kind}{at}" for at in range(count)]
    if isinstance(given, str) or len(given) != count:
        raise ArgumentError(f"{kind}_names must list {count} names, not {given!r}")
    for name in given:
        if not isinstance(name, str) or name[:1] in ("", "%"):
            raise ArgumentError(f"{name!r} cannot name an {kind}")
    return list(given)


def _converted(
    program: Program, inputs: list[str], outputs: list[str]
) -> tuple[ModelProto, dict[str, Array]]:
    if not outputs:
        raise ExportError("the program gives no tensor")
    if program.repeats:
        raise ExportError(
            "the program needs one tensor twice; capture it with one input"
        )
    if any([isinstance(leaf, Size) for leaf in program.static_outputs.values()]):
        raise ExportError("the program returns a size; make it a tensor, with full()")
    lowered = lower(program, trial(_TARGET, _Model), splits=False)
    _refuse_unsupported(lowered)
    program, graph = lowered.program, _Model()
    if any([v.meta.dtype.kind == "c" for v in (*program.inputs, *program.results)]):
        raise ExportError(f"the program takes or gives complex tensors: {NO_COMPLEX}")
    shapes = [size for value in program.inputs for size in value.meta.shape]
    if hidden := names_in(*shapes) - set(map(str, shapes)):
        raise ExportError(f"no axis of an input has just the size {min(hidden)}")
    conversion = Conversion(_TARGET, graph, program.constants)
    for value in program.inputs:
        conversion.handle(value)
    for node in program.nodes:
        conversion.add(node)
    results = [conversion.handle(value) for value in program.results]
    if tests := dict(_demands(graph, program)):
        graph.label = f"needs {' and '.join(tests)}"[:200]
        holds = reduce(graph.And, tests.values())
        results = [graph.insist(each, holds) for each in results]
    terms = {
        name: Term(graph, result.name, result.dtype, value.meta)
        for name, result, value in zip(outputs, results, program.results, strict=True)
    }
    name = program.name or "program"
    return model_of(graph, name, inputs, terms, lambda term: term.meta.shape)


def _demands(graph: Graph, program: Program) -> Iterator[tuple[str, Term]]:
    """What a call of the program checks, and a runtime does not."""
    graph.label, seen = "condition", set()
    for at, term in enumerate(graph.inputs):
        for axis, size in enumerate(term.meta.shape):
            if type(size) is not int and (
                str(size) in seen or names_in(size) != {str(size)}
            ):
                given = graph.Gather(graph.Shape(term), axis)
                yield f"axis {axis} of input {at} to be {size}", given == size
            seen.add(str(size))
    for condition in program.conditions:
        yield repr(condition), _holds(graph, condition)


def _holds(graph: Graph, condition: Condition) -> Any:
    size = graph.term(
        condition.size, FLOAT64 if type(condition.size) is Real else INT64
    )
    test = graph.add(_RELATIONS[condition.relation], size, 0)
    return ~test if condition.relation == "!=" else test


def _refuse_unsupported(lowered: Lowered) -> None:
    lines: dict[tuple[str, str], str] = {}
    for node in lowered.program.nodes:
        if isinstance(answer := lowered.answer(node), Unsupported):
            name = node.op.qualified_name
            place = f" at {node.source}" if node.source else ""
            lines.setdefault((name, answer.reason), f"  {name}{place}: {answer.reason}")
    if lines:
        message = "\n".join(["these ops cannot be exported to ONNX:", *lines.values()])
        raise ExportError(message, dict(list(lines)))


def _check(model: Any, weights: Mapping[str, Array]) -> None:
    """The full check, with inputs standing in for the weights, which it would copy."""
    onnx, count = needed("onnx"), len(model.graph.input)
    model.graph.input.extend(
        [declared(n, a.dtype, a.shape) for n, a in weights.items()]
    )
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise KernelError(
            f"a mapping gives a model that ONNX rejects: {error}"
        ) from error
    del model.graph.input[count:]
