"""Making a program from another, by running it on lazy tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Values
from opwright.runtime.core.sizes import evaluate
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.views import fresh
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.nodes import Node, Origin, Value
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.graph.running import Sizes, attrs_at, bind, run

if TYPE_CHECKING:
    from opwright.runtime.graph.program import Program


@few_full_collections
def rewrite(
    program: Program,
    rule: Callable[[Node, Values, Values], Any] | None,
    metas: Sequence[TensorMeta] | None = None,
    recorder: Recorder | None = None,
) -> Program:
    """`program` for inputs with `metas`, with the nodes that `rule` gives."""
    graph = recorder or Recorder()
    declared = [value.meta for value in program.inputs]
    inputs = [Value(meta, graph) for meta in metas or declared]
    constants = {old: Value(old.meta, graph) for old in program.constants}
    renewed = dict(zip(program.inputs, inputs, strict=True)) | constants
    values = {old: graph.tensor(new) for old, new in renewed.items()}
    sizes: Sizes = {}
    wholes: dict[Node, Node] = {}

    def interpret(node: Node, inputs: Values, attrs: Values) -> Values:
        graph.source, start = node.source, len(graph.nodes)
        result = rule(node, inputs, attrs) if rule else None
        if result is None:
            outputs = graph.apply(node.op, inputs, attrs)
        else:
            outputs = _as_outputs(node, result, sizes)
        if node.origin is None:
            return outputs
        whole, position = node.origin
        if whole not in wholes:
            tensors = map_tensors(values.__getitem__, whole.inputs)
            wholes[whole] = graph.node(
                whole.op, tensors, attrs_at(whole, values, sizes)
            )
        return graph.keep_gradients(outputs, [Origin(wholes[whole], position)], start)

    with graph.opened():
        if not metas:  # these stay as they are, and keep their lines
            first = program.schedule.conditions
            graph.conditions |= {each: program.conditions[each] for each in first}
        pairs = enumerate(zip(declared, inputs, strict=True))
        bind(sizes, [(f"input {at}", meta, new.meta) for at, (meta, new) in pairs])
        run(program, values, sizes, interpret)
        results = {old: graph.value(fresh(values[old])) for old in program.results}
    rewritten = replace(
        program,
        inputs=inputs,
        nodes=graph.nodes,
        outputs=[results[old] for old in program.outputs],
        constants={constants[old]: t for old, t in program.constants.items()}
        | graph.outside.constants,
        conditions=graph.conditions,
        static_outputs={
            at: evaluate(leaf, sizes) for at, leaf in program.static_outputs.items()
        },
        updates={
            renewed[old]: update._replace(value=results[update.value])
            for old, update in program.updates.items()
        },
        closure={constants[old]: closed for old, closed in program.closure.items()},
    )
    graph.release()
    return rewritten


def _as_outputs(node: Node, result: Any, sizes: Sizes) -> Values:
    """What a rule returned, once it is clear that it can stand for the node."""
    outputs = result if type(result) is tuple else (result,)
    tensors, expected = flatten(outputs), flatten(node.outputs)
    name = node.op.qualified_name
    if len(tensors) != len(expected) or not all(
        isinstance(each, TensorBase) for each in tensors
    ):
        raise ArgumentError(f"the rule for {name} must give {len(expected)} tensors")
    pairs = zip(expected, tensors, strict=True)
    bind(sizes, [(f"what the rule gave for {name}", v.meta, t._meta) for v, t in pairs])
    return map_tensors(fresh, outputs)
