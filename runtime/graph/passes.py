"""Passes over a program. Each takes linear time, and changes no bit of a result."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.collector import few_full_collections
from opwright.runtime.graph.nodes import Node, Origin, Value, attrs_key
from opwright.runtime.graph.running import attrs_at, compute, new_sizes

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.graph.program import Program

SMALL = 1024  # elements; a folded constant may be this large, or as large as its inputs


def owners(program: Program) -> dict[Value, Value]:
    """For each view, the value whose memory it shares."""
    found: dict[Value, Value] = {}
    for node in program.nodes:
        if node.op.view:
            parent: Value = node.inputs[0]
            found[node.outputs[0]] = found.get(parent, parent)
    return found


@few_full_collections
def remove_dead(program: Program) -> Program:
    """Drop what no result needs.

    A random op stays, so that later ones draw the same numbers, and so does a node
    that finds a size.
    """
    binders = set(new_sizes(program).values())
    live = set(program.results)
    nodes = []
    for at in reversed(range(len(program.nodes))):
        node = program.nodes[at]
        if (
            at in binders
            or node.op.random
            or not live.isdisjoint(flatten(node.outputs))
        ):
            live.update(node.needs())
            nodes.append(node)
    return replace(
        program,
        nodes=nodes[::-1],
        constants={v: t for v, t in program.constants.items() if v in live},
        closure={v: closed for v, closed in program.closure.items() if v in live},
    )


@few_full_collections
def merge_common(program: Program) -> Program:
    """Compute once what is computed twice from the same values."""
    # Results that were separate tensors stay so, since the caller may write to one.
    shared = owners(program)
    returned = {shared.get(value, value) for value in program.results}
    same = _Substitution()
    equal: dict[Any, Value] = {}
    for value, tensor in _fixed(program).items():
        if value not in returned and value.meta.size <= SMALL:
            key = value.meta, tensor.numpy().tobytes()
            same[value] = equal.setdefault(key, value)
    seen: dict[Any, Node] = {}
    nodes = []
    for node in program.nodes:
        node = same.in_node(node)
        outputs = flatten(node.outputs)
        first = node
        if not node.op.random:
            origin = node.origin and (_key(node.origin.node), node.origin.position)
            metas = tuple([value.meta for value in outputs])
            first = seen.setdefault((_key(node), origin, metas), node)
        if first is node or not returned.isdisjoint(outputs):
            nodes.append(node)
        else:
            same.update(zip(outputs, flatten(first.outputs), strict=True))
    return same.in_program(program, nodes)


@few_full_collections
def fold_constants(program: Program) -> Program:
    """Compute now what depends on no input, no size and no closed-over tensor."""
    known = _fixed(program)
    nodes = [node for node in program.nodes if not fold(node, known)]
    return replace(program, nodes=nodes, constants=program.constants | known)


def fold(node: Node, known: dict[Value, Tensor]) -> bool:
    """Add the outputs of `node` to `known`, if they can and should be computed now."""
    if not _can_fold(node, known):
        return False
    inputs = map_tensors(known.__getitem__, node.inputs)
    with captured_by(None):
        try:
            outputs = flatten(compute(node, inputs, attrs_at(node, known, {})))
        except (OpError, NotImplementedError):
            return False  # the call reports it, as it did before
        for value, tensor in zip(flatten(node.outputs), outputs, strict=True):
            known[value] = wrap(tensor._data, tensor._meta)
    return True


@few_full_collections
def rejoin(program: Program) -> Program:
    """Put back each op that was decomposed although it declares its gradient."""
    same = _Substitution()
    placed: dict[Node, list[Value]] = {}
    nodes = []
    for node in program.nodes:
        if node.origin is None:
            nodes.append(same.in_node(node))
            continue
        whole, position = node.origin
        if whole not in placed:
            placed[whole] = flatten(whole.outputs)
            nodes.append(same.in_node(whole))
        same[node.outputs[0]] = placed[whole][position]
    pruned = remove_dead(same.in_program(program, nodes))
    return replace(pruned, constants=program.constants, closure=program.closure)


class _Substitution(dict[Value, Value]):
    """Values that stand for others."""

    def __init__(self) -> None:
        self._wholes: dict[Node, Node] = {}

    def __missing__(self, value: Value) -> Value:
        return value

    def in_node(self, node: Node) -> Node:
        if self.keys().isdisjoint(node.needs()):
            return node
        node = node.reading(self.__getitem__)
        if node.origin:
            whole, position = node.origin
            if whole not in self._wholes:
                self._wholes[whole] = self.in_node(whole)
            node.origin = Origin(self._wholes[whole], position)
        return node

    def in_program(self, program: Program, nodes: list[Node]) -> Program:
        updates = {
            target: update._replace(value=self[update.value])
            for target, update in program.updates.items()
        }
        outputs = [self[value] for value in program.outputs]
        return replace(program, nodes=nodes, outputs=outputs, updates=updates)


def _fixed(program: Program) -> dict[Value, Tensor]:
    """The constants that have data, and that `lifted` will not turn into inputs."""
    pairs = program.constants.items()
    return {v: t for v, t in pairs if t._key and v not in program.closure}


def _key(node: Node) -> Any:
    inputs = tuple([tuple(v) if type(v) is list else v for v in node.inputs])
    return node.op, inputs, attrs_key(node.attrs)


def _can_fold(node: Node, known: dict[Value, Any]) -> bool:
    needs = node.needs()
    if node.op.random or not all([value in known for value in needs]):
        return False
    metas = [value.meta for value in flatten(node.outputs)]
    if any(meta.symbolic for meta in metas):
        return False
    if any(isinstance(leaf, Size) for leaf in attr_leaves(node.attrs)):
        return False
    limit = max(SMALL, sum(value.meta.size for value in needs))
    return bool(sum(meta.size for meta in metas) <= limit)
