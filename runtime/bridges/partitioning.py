"""Dividing a program into subgraphs and the nodes between them, in linear time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.tracing import flatten
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.program import Program


class Partition(NamedTuple):
    nodes: list[Node]
    inputs: list[Value]  # without the constants
    outputs: list[Value]


def partition(
    program: Program, is_taken: Callable[[Node], bool]
) -> list[Partition | Node]:
    """The steps to run in order, with as few subgraphs as there can be.

    Stages alternate: the even ones are ours, and each odd one is a subgraph. A node
    goes to the first stage of its kind that is not before any of its inputs. So no edge
    leads back, and a later subgraph exists only if some path passes through all before.
    """
    stages: list[list[Node]] = []
    made_in: dict[Value, int] = {}
    leaving = set(program.results)
    latest_ordered = 0
    for node in program.nodes:
        reads = node.reads()
        stage = max([made_in.get(value, 0) for value in reads], default=0)
        is_theirs = is_taken(node)
        is_ordered = not is_theirs and (node.op.random or has_open_sizes(node))
        if is_ordered:  # these depend on each other without any edge
            stage = max(stage, latest_ordered)
        stage += stage % 2 != is_theirs
        if is_ordered:
            latest_ordered = stage
        stages += [[] for _ in range(stage + 1 - len(stages))]
        stages[stage].append(node)
        leaving.update([value for value in reads if made_in.get(value) != stage])
        made_in.update(dict.fromkeys(flatten(node.outputs), stage))
    steps: list[Partition | Node] = []
    for stage, nodes in enumerate(stages):
        if stage % 2 == 0:
            steps += nodes
            continue
        inputs = [
            value
            for value in dict.fromkeys([v for node in nodes for v in node.reads()])
            if made_in.get(value) != stage and value not in program.constants
        ]
        outputs = [v for node in nodes for v in flatten(node.outputs) if v in leaving]
        steps.append(Partition(nodes, inputs, outputs))
    return steps


def has_open_sizes(node: Node) -> bool:
    values = node.reads() + flatten(node.outputs)
    if any([value.meta.symbolic for value in values]):
        return True
    return any([isinstance(leaf, Size) for leaf in attr_leaves(node.attrs)])
