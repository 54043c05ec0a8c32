"""The function of each formula."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.layout import plain, returning, statement
from opwright.codegen.model.resolved import (
    BATCH_SIZE,
    Assignment,
    Op,
)


class Block(NamedTuple):
    condition: str  # an `if` line, or empty
    statements: list[str]


class Formula(NamedTuple):
    header: str
    blocks: list[Block]


def assignments(
    steps: Iterable[Assignment],
    depth: int,
    imports: set[str],
    declared: Collection[str] = (),
) -> list[str]:
    lines = []
    for step in steps:
        imports.update(step.value.imports)
        targets = f"{', '.join(step.targets)} = " if step.targets else ""
        # Left to infer a type, mypy would refuse formulas that branch on attributes.
        if (
            len(step.targets) == 1
            and "None" in step.value.text
            and step.targets[0] not in declared
        ):
            targets = f"{step.targets[0]}: Value = "
        lines.append(statement(targets + step.value.text, depth))
    return lines


def takes_needs(op: Op) -> bool:
    """Whether the formula can be asked for only some of its gradients."""
    return op.link is not None and len(op.outputs) > 1


def formulas(op: Op, imports: set[str]) -> Iterator[Formula]:
    if op.formula:
        yield _formula(op, "formula", list(op.formula), takes_needs(op), imports)
    if op.batch:
        yield _formula(op, "batch", list(op.batch), False, imports)


def _formula(
    op: Op, suffix: str, steps: list[Assignment], has_needs: bool, imports: set[str]
) -> Formula:
    outputs = tuple(out.name for out in op.outputs)
    extra = [BATCH_SIZE] if suffix == "batch" else ["_needs"] * has_needs
    params = types.untyped([*op.arguments, *extra])
    header = types.header(f"{op.name}_{suffix}", params, "Value")
    if steps[-1].targets == outputs:
        last = steps.pop().value
        imports.update(last.imports)
        result = statement(f"return {last.text}")
    else:
        result = returning(outputs) if len(outputs) > 1 else f"return {outputs[0]}"

    def condition(step: Assignment) -> str:
        if not has_needs or len(step.feeds) == len(outputs):
            return ""
        return plain(f"if {' or '.join(f'_needs[{at}]' for at in sorted(step.feeds))}:")

    skipped = [
        name for s in steps if condition(s) for name in s.targets if name in outputs
    ]
    blocks = [Block("", [f"{name}: Value = None" for name in skipped])]
    for guard, group in groupby(steps, condition):
        blocks.append(
            Block(guard, assignments(group, 2 if guard else 1, imports, skipped))
        )
    return Formula(header, [*blocks, Block("", [result])])
