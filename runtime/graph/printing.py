"""Showing a program, as text and as a picture."""

from __future__ import annotations

import os
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.tracing import flatten
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.nodes import Node, Value

if TYPE_CHECKING:
    from opwright.runtime.graph.program import Program

MOST_DRAWN = 300  # nodes; a picture of more tells less than the text
_LETTER, _ROW, _BOX, _GAP = 7.3, 66, 38, 14  # pixels


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def _names(program: Program) -> dict[Value, _Text]:
    computed = [value for node in program.nodes for value in flatten(node.outputs)]
    groups = ("in", program.inputs), ("c", program.constants), ("", computed)
    return {
        value: _Text(f"%{prefix}{at}")
        for prefix, values in groups
        for at, value in enumerate(values)
    }


def as_text(program: Program) -> str:
    names = _names(program)

    def declared(values: list[Value]) -> str:
        return ", ".join([f"{names[value]}: {value.meta}" for value in values])

    lines = [f"require %in{at} is %in{first}" for at, first in program.repeats]
    lines += [f"require {condition!r}" for condition in program.conditions]
    for value in program.constants:
        lines.append(f"{declared([value])} = {_constant(program, value)}")
    for node in program.nodes:
        notes = []
        if node.source:
            notes.append(f"{os.path.basename(node.source.file)}:{node.source.line}")
        if node.origin:
            notes.append(f"gradient of {node.origin.node.op.qualified_name}")
        comment = f"  # {', '.join(notes)}" if notes else ""
        lines.append(
            f"{declared(flatten(node.outputs))} = {_call(node, names)}{comment}"
        )
    for target, update in program.updates.items():
        lines.append(f"{names[target]}[...] = {names[update.value]}")
    outputs = interleave([names[v] for v in program.outputs], program.static_outputs)
    lines.append(f"return {unflatten_tree(program.out_structure, outputs)!r}")
    return "\n  ".join([f"{program.name}({declared(program.inputs)}):", *lines])


def _constant(program: Program, value: Value) -> str:
    tensor = program.constants[value]
    if tensor._key is None or value.meta.size > 6:
        return "constant"
    text = np.array2string(tensor.numpy(), separator=", ", floatmode="unique")
    return " ".join(text.split())


def _call(node: Node, names: dict[Value, _Text]) -> str:
    def spell(item: Any) -> str:
        if type(item) in (list, tuple):
            return f"[{', '.join(map(spell, item))}]"
        if type(item) is Value:
            return names.get(item, "%undefined")
        return repr(item) if type(item) is str else str(item)

    shown = [spell(each) for each in node.inputs]
    for attr, value in zip(node.op.attrs, node.attrs, strict=True):
        if repr(value) != repr(attr.default):
            shown.append(f"{attr.name}={spell(value)}")
    return f"{node.op.qualified_name}({', '.join(shown)})"


def as_svg(program: Program) -> str | None:
    """A box for each node, in rows by depth. None if there are too many."""
    if len(program.nodes) + len(program.inputs) + len(program.constants) > MOST_DRAWN:
        return None
    names = _names(program)
    # A title, a subtitle, a colour, the values that it reads and those that it makes.
    boxes: list[tuple[str, str, str, list[Value], list[Value]]] = []
    boxes += [(names[v], str(v.meta), "#dbeafe", [], [v]) for v in program.inputs]
    boxes += [
        (_constant(program, v), str(v.meta), "#e5e7eb", [], [v])
        for v in program.constants
    ]
    for node in program.nodes:
        made = flatten(node.outputs)
        metas = ", ".join(
            [str(value.meta) for value in made[:2]] + ["..."] * bool(made[2:])
        )
        boxes.append((node.op.qualified_name, metas, "#fff", node.reads(), made))
    boxes += [("result", str(v.meta), "#dcfce7", [v], []) for v in program.results]

    anchors: dict[Value, tuple[float, int]] = {}  # the middle of its box, and its row
    filled: dict[int, float] = {}  # how wide each row is so far
    edges, shapes = [], []
    for title, subtitle, colour, reads, made in boxes:
        row = max([anchors[value][1] + 1 for value in reads], default=0)
        width = _LETTER * max(len(title), len(subtitle)) + _GAP
        left, top = filled.get(row, 0) + _GAP, row * _ROW + _GAP
        filled[row], middle = left + width, left + width / 2
        for x, above in [anchors[value] for value in reads]:
            y = above * _ROW + _GAP + _BOX
            bend = f"C{x:.0f} {y + 24} {middle:.0f} {top - 24} {middle:.0f} {top}"
            edges.append(f'<path d="M{x:.0f} {y}{bend}" fill="none" stroke="#888"/>')
        anchors |= dict.fromkeys(made, (middle, row))
        shapes.append(
            f'<rect x="{left:.0f}" y="{top}" width="{width:.0f}" height="{_BOX}" rx="5" '
            f'fill="{colour}" stroke="#555"/>'
            f'<text x="{middle:.0f}" y="{top + 15}">{escape(title)}</text>'
            f'<text x="{middle:.0f}" y="{top + 30}" fill="#555">{escape(subtitle)}</text>'
        )
    width, height = max(filled.values(), default=0) + _GAP, len(filled) * _ROW
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="monospace" font-size="12" text-anchor="middle">'
        f"{''.join(edges + shapes)}</svg>"
    )
