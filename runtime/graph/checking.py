"""Checking that a program is well formed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import attr_leaves, coerce
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.op import Values
from opwright.runtime.core.sizes import Size, assumptions, names_in, surely
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.trees import Structure, count_leaves
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.inferring import infer_call
from opwright.runtime.graph.nodes import (
    Node,
    ProgramError,
    Value,
    locate,
    metas_of_values,
)
from opwright.runtime.graph.running import bind

if TYPE_CHECKING:
    from opwright.runtime.graph.program import Program


@few_full_collections
def verify(program: Program) -> None:
    defined: set[Value] = set()
    names: set[str] = set()

    def define(values: list[Value]) -> None:
        for value in values:
            _expect(value not in defined, f"a {value.meta} value is defined twice")
            defined.add(value)
            if value.meta.symbolic:
                names.update(names_in(*value.meta.shape))

    define([*program.inputs, *program.constants])
    for value, tensor in program.constants.items():
        problem = f"a constant is declared {value.meta}, but holds {tensor._meta}"
        _expect(value.meta is tensor._meta, problem)
    checked: set[Node] = set()
    for at, node in enumerate(program.nodes):
        try:
            _expect(defined.issuperset(node.needs()), "it reads an undefined value")
            free = names_in(*attr_leaves(node.attrs)) - names
            _expect(not free, f"nothing gives the size {min(free, default='')}")
            _verify_call(node)
            if node.origin:
                whole, position = node.origin
                if whole not in checked:
                    checked.add(whole)
                    _verify_call(whole)
                outputs = flatten(whole.outputs)[position : position + 1]
                _match(
                    [v.meta for v in outputs], flatten(metas_of_values(node.outputs))
                )
            define(flatten(node.outputs))
        except OpError as error:
            failure = ProgramError(f"node {at} ({node.op.qualified_name}): {error}")
            locate(failure, node.source)
            raise failure from None
    _expect(defined.issuperset(program.results), "a result is never defined")
    _expect(program.updates.keys() <= {*program.inputs}, "an update has no input")
    for source, update in program.updates.items():
        problem = f"a {source.meta} input is updated with a {update.value.meta} value"
        _expect(source.meta.dtype == update.value.meta.dtype, problem)
        _expect(source.meta.ndim == update.value.meta.ndim, problem)
        for old, new in zip(source.meta.shape, update.value.meta.shape, strict=True):
            _expect(not surely(old != new), problem)
    for at, first in program.repeats:
        _expect(0 <= first < at < len(program.inputs), "a repeated input is no input")
    conditions = [each.size for each in program.conditions]
    free = names_in(*conditions, *program.static_outputs.values()) - names
    _expect(not free, f"nothing gives the size {min(free, default='')}")
    _verify_tree(program.in_structure, program.inputs, program.static_inputs)
    _verify_tree(program.out_structure, program.outputs, program.static_outputs)


def _verify_call(node: Node) -> None:
    op = node.op
    counts = len(node.inputs), len(node.attrs), len(node.outputs)
    expected = len(op.inputs), len(op.attrs), len(op.outputs)
    _expect(counts == expected, "it has the wrong number of arguments or results")
    for p, given in zip(op.inputs, node.inputs, strict=True):
        fits = p.optional if given is None else p.is_list == (type(given) is list)
        _expect(fits, f"{p.name} is of the wrong kind")
    for attr, given in zip(op.attrs, node.attrs, strict=True):
        if not any([isinstance(a, Value | Size) for a in attr_leaves((given,))]):
            coerce(attr, given)
    inferred = infer_call(op, metas_of_values(node.inputs), node.attrs).outputs
    declared = metas_of_values(node.outputs)
    if inferred != declared:
        _expect(_layout(inferred) == _layout(declared), "its results are not its op's")
        _match(flatten(inferred), flatten(declared))


def _match(inferred: list[Any], declared: list[Any]) -> None:
    """Sizes that depend on data may go by other names; no other size may."""
    _expect(len(inferred) == len(declared), "its results are not its op's")
    shapes = [size for meta in inferred for size in meta.shape]
    fixed = {name for name in names_in(*shapes) if name[0] != "?"}
    sizes: dict[str, Any] = {name: Size({(name,): 1}) for name in fixed}
    with assumptions():
        bind(
            sizes,
            [("a result", *pair) for pair in zip(inferred, declared, strict=True)],
        )


def _layout(metas: Values) -> Values:
    return map_tensors(lambda meta: True, metas)


def _verify_tree(tree: Structure, values: list[Value], statics: dict[int, Any]) -> None:
    count = len(values) + len(statics)
    fits = count_leaves(tree) == count and statics.keys() <= set(range(count))
    _expect(fits, "the arguments or results do not fit their structure")


def _expect(condition: bool, problem: str) -> None:
    if not condition:
        raise ProgramError(problem)
