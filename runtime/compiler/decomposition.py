"""Which ops are compiled as they are, and which as their formulas."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opwright.runtime.compiler.fusion import FEW, MOST_NODES
from opwright.runtime.compiler.mappers import STANDARD
from opwright.runtime.core.mappers import LOOPS, Mapper, find_mapper
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import has_registered_kernel
from opwright.runtime.core.tracing import flatten
from opwright.runtime.graph import passes, rewriting, spreading
from opwright.runtime.graph.decomposing import Lowering
from opwright.runtime.graph.nodes import Node
from opwright.runtime.graph.program import Program


def mapper_of(op: Op) -> Mapper | None:
    """A kernel that a user has registered wins over the compiler's own mapper."""
    return find_mapper(op, LOOPS, None if has_registered_kernel(op) else STANDARD)


def short_name(op: Op) -> str:
    """A primitive goes by the name of its op."""
    return op.original.qualified_name


def fuses(node: Node) -> bool:
    """Whether a node is expected to become part of a kernel."""
    metas = [value.meta for value in (*node.reads(), *flatten(node.outputs))]
    return (
        mapper_of(node.op) is not None
        and short_name(node.op) != "matmul"
        and not any(meta.symbolic or meta.dtype.kind == "c" for meta in metas)
    )


def _is_lean(nodes: list[Node], tensors: list[Any]) -> bool:
    """Whether a formula fuses whole, with work in proportion to its op's tensors."""
    if len(nodes) > MOST_NODES or not all(map(fuses, nodes)):
        return False
    limit = max(8 * sum(t.size for t in tensors if not t.meta.symbolic), FEW)
    return all(v.meta.size <= limit for node in nodes for v in flatten(node.outputs))


class _Decomposition(Lowering):
    """Keeps an op whole if it has a mapper, or a kernel that its formula cannot beat."""

    met: set[Op]

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        self.met.add(op)
        # These mappers do better on operands that have not been broadcast.
        is_mapped = not op.primitive or op.qualified_name in spreading.BY_RULE
        if has_registered_kernel(op) or (is_mapped and mapper_of(op)):
            return self.append(op, inputs, attrs)
        start = len(self.nodes)
        outputs = super().apply(op, inputs, attrs)
        if op.kernels and op.has_formula:
            if not _is_lean(self.nodes[start:], flatten((*inputs, *outputs))):
                del self.nodes[start:]
                return self.append(op, inputs, attrs)
        return outputs

    def keep_gradients(self, outputs: Values, *_: Any) -> Values:
        return outputs


def decomposed(program: Program, met: set[Op] | None = None) -> Program:
    """The program in the ops that are compiled. No gradient is taken of it.

    Each op on the way there is added to `met`.
    """
    decomposition = _Decomposition(())
    decomposition.met = set() if met is None else met
    nodes = [Node(n.op, n.inputs, n.attrs, n.outputs, n.source) for n in program.nodes]
    bare = passes.remove_dead(replace(program, nodes=nodes))
    lowered = rewriting.rewrite(bare, None, None, decomposition)
    return passes.remove_dead(passes.merge_common(lowered))
