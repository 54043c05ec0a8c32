"""Replacing the calls that an op's `pattern` describes with one call of that op."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from opwright.runtime.bridges.converting import Constants
from opwright.runtime.core.attributes import coerce
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.keys import frozen
from opwright.runtime.core.library import STANDARD, loaded_ops
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import flatten
from opwright.runtime.graph.inferring import infer_call
from opwright.runtime.graph.nodes import Node, Value, metas_of_values
from opwright.runtime.graph.program import Program


def fuse(program: Program, takes: Callable[[Node, Constants], bool]) -> Program:
    """`program`, with each fusion made that the target `takes`."""
    by_root: dict[str, list[Op]] = {}
    for op in loaded_ops():
        for name in _names(op, _tree(op)) if op.pattern else ():
            by_root.setdefault(name, []).append(op)
    if not any(node.op.name in by_root for node in program.nodes):
        return program
    uses = Counter([value for node in program.nodes for value in node.reads()])
    uses.update(program.results)
    # Only what nothing else needs can vanish inside a fused op.
    makers = {
        node.outputs[0]: node
        for node in program.nodes
        if _is_single(node) and uses[node.outputs[0]] == 1
    }
    absorbed: set[Node] = set()
    nodes = []
    for node in reversed(program.nodes):
        if node in absorbed:
            continue
        for op in by_root.get(node.op.name, ()) if _is_single(node) else ():
            match = _Match(op, makers)
            fused = match.call(_tree(op), node) and match.fused(node)
            if fused and takes(fused, program.constants):
                absorbed.update(match.inner)
                node = fused
                break
        nodes.append(node)
    return replace(program, nodes=nodes[::-1])


def _is_single(node: Node) -> bool:
    is_pure = not (node.op.random or node.op.updates)
    return is_pure and len(node.outputs) == 1 and type(node.outputs[0]) is Value


@cache
def _tree(op: Op) -> Any:
    return ast.parse(op.pattern or "", mode="eval").body


def _names(op: Op, call: Any) -> Iterator[str]:
    """The ops that a call in a pattern stands for: one, or an attribute's choices."""
    choices = {attr.name: attr.choices for attr in op.attrs}
    yield from choices.get(call.func.id, (call.func.id,))


class _Match:
    """The arguments of a fused op, as they are found."""

    def __init__(self, op: Op, makers: dict[Value, Node]) -> None:
        self.op, self.makers = op, makers
        self.found: dict[str, Any] = {}
        self.inner: list[Node] = []

    def call(self, tree: Any, node: Node) -> bool:
        callee = node.op
        if callee.name not in _names(self.op, tree):
            return False
        if callee.namespace.library not in (STANDARD, self.op.namespace.library):
            return False
        if tree.func.id in self.op.arguments and not self.part(tree.func, callee.name):
            return False
        parts = dict(zip(callee.arguments, tree.args, strict=False))
        parts |= {keyword.arg: keyword.value for keyword in tree.keywords}
        # What the pattern leaves out must have been left out of the call.
        defaults = [None] * len(callee.inputs) + [a.default for a in callee.attrs]
        given = node.inputs + node.attrs
        return all(
            self.part(parts[name], value) if name in parts else value == default
            for name, value, default in zip(
                callee.arguments, given, defaults, strict=True
            )
        )

    def part(self, tree: Any, value: Any) -> bool:
        if isinstance(tree, ast.Name):
            return bool(self.found.setdefault(tree.id, value) == value)
        if not isinstance(tree, ast.Call):
            return bool(frozen(ast.literal_eval(tree)) == value)
        maker = self.makers.get(value) if type(value) is Value else None
        if maker is None:
            return False
        self.inner.append(maker)
        return self.call(tree, maker)

    def fused(self, root: Node) -> Node | None:
        """The one node, if the op accepts these arguments as they are."""
        op = self.op
        inputs = tuple([self.found.get(p.name) for p in op.inputs])
        metas = metas_of_values(inputs)
        try:
            attrs = [coerce(a, self.found.get(a.name, a.default)) for a in op.attrs]
            inferred = infer_call(op, metas, tuple(attrs))
        except OpError:
            return None
        if flatten(inferred.call.inputs) != flatten(metas):
            return None  # they have yet to be promoted
        if inferred.outputs != metas_of_values(root.outputs):
            return None
        return Node(op, inputs, inferred.call.attrs, root.outputs, root.source)
