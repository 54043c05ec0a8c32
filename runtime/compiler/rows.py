"""One capture for many batch sizes.

Most ops treat their leading axes as rows, and read nothing from how many there are. A
capture with named sizes shows that. Such a function is then captured and lowered for a
*model* with the next power of two in rows, or a few more, and `shortening` cuts its loops.
The model follows from the sizes alone, so no result depends on earlier calls.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler.flat import Flat
from opwright.runtime.compiler.shortening import Rows, build
from opwright.runtime.core import library
from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import Condition, evaluate, named, names_in
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.program import Program

FUNCTIONS_KEPT: Final = 1024

_generalities: dict[Any, _Generality | None] = {}
library.listeners.append(_generalities.clear)


class _Generality(NamedTuple):
    """What a function makes of its sizes."""

    axes: int  # the leading ones that count rows
    numbers: list[Any]  # all its other sizes, and its attributes
    conditions: list[Condition]  # on those sizes


def modelled(
    key: Any, function: Callable[..., Any], metas: Sequence[TensorMeta]
) -> tuple[list[TensorMeta], Rows | None]:
    """The metas to capture `function` for, which `key` names, and its rows if it has any."""
    shape = max(metas, key=lambda meta: meta.size).shape if metas else ()
    if math.prod(shape) < 2:
        return list(metas), None
    names = tuple([n if n == 1 else named(f"n{at}") for at, n in enumerate(shape)])
    general = tuple([meta.replace(_named(meta.shape, shape, names)) for meta in metas])
    found = _generalities.get((key, general), ...)
    if found is ...:
        found = _generality(function, general, names)
        remember(_generalities, (key, general), found, FUNCTIONS_KEPT)
    sizes = {f"n{at}": size for at, size in enumerate(shape)}
    if found is None or not all([each.holds(sizes) for each in found.conditions]):
        return list(metas), None
    real, others = shape[: found.axes], [evaluate(n, sizes) for n in found.numbers]
    rows = Rows(real, *_model(real, others))
    sizes |= {f"n{at}": size for at, size in enumerate(rows.model)}
    return [m.replace([evaluate(n, sizes) for n in m.shape]) for m in general], rows


def _named(own: Shape, largest: Shape, names: Shape) -> Shape:
    """With names for the sizes that it seems to share with the largest.

    A wrong guess shows as a condition on the names.
    """
    start = len(largest) - len(own)
    pairs = enumerate(
        own, 0 if largest[: len(own)] == own != largest[start:] else start
    )
    return tuple([names[at] if at >= 0 and n == largest[at] else n for at, n in pairs])


def _generality(
    function: Callable[..., Any], metas: Sequence[TensorMeta], names: Shape
) -> _Generality | None:
    try:
        program = capture(function, *metas)
        lowered = program.decompose()
    except Exception:  # a library's rule may be written for numbers alone
        return None
    nodes, conditions = program.nodes + lowered.nodes, list(lowered.conditions)
    values = [*program.inputs, *[v for node in nodes for v in flatten(node.outputs)]]
    attrs = [each for node in nodes for each in node.attrs]
    shapes = [value.meta.shape for value in values]
    shapes += [each for each in attrs if type(each) is tuple]
    scalars = [each for each in attrs if type(each) is not tuple]
    for axes in range(len(names), 0, -1):
        lead = names[:axes]
        rest = [*scalars, *attr_leaves(tuple([_after(lead, s) for s in shapes]))]
        fixed = names_in(*rest, *[each.size for each in conditions])
        if names_in(*lead) and fixed.isdisjoint(names_in(*lead)):
            numbers = {
                str(n): n for n in rest if type(n) in (int, float) or names_in(n)
            }
            return _Generality(axes, list(numbers.values()), conditions)
    return None


def _after(lead: Shape, shape: Shape) -> Shape:
    """What follows the rows, be they on several axes or on one."""
    for start in lead, (math.prod(lead),):
        if str(shape[: len(start)]) == str(start):  # to compare sizes would assume
            return shape[len(start) :]
    return shape


def _model(real: Shape, others: list[Any]) -> tuple[Shape, int]:
    """Its sizes, and the prime among them, by which its rows are told from `others`."""
    *doubled, last = [at for at, size in enumerate(real) if size > 1]
    least = max(1 << (math.prod(real) - 1).bit_length() - len(doubled), 3)
    prime = _prime_from(least)
    while any([n and not n % prime for n in others]):
        prime = _prime_from(prime + 1)
    sizes = [prime if at == last else min(size, 2) for at, size in enumerate(real)]
    return tuple(sizes), prime


@cache
def _prime_from(least: int) -> int:
    return next(
        n
        for n in itertools.count(least)
        if all(n % factor for factor in range(2, math.isqrt(n) + 1))
    )


def resized(model: Program, rows: Rows | None) -> Program:
    """A flat program of the model's, for the real rows."""
    if rows is None:
        return model
    made = [value for node in model.nodes for value in flatten(node.outputs)]
    values = {value: value for value in model.constants}
    for value in model.inputs + made:
        values[value] = Value(value.meta.replace(rows.shape_for(value.meta.shape)))

    def twin(node: Node) -> Node:
        attrs = [rows.shape_for(a) if type(a) is tuple else a for a in node.attrs]
        inputs, outputs = (
            map_tensors(values.__getitem__, each)
            for each in (node.inputs, node.outputs)
        )
        return Node(node.op, inputs, tuple(attrs), outputs, node.source)

    return replace(
        model,
        inputs=[values[value] for value in model.inputs],
        nodes=list(map(twin, model.nodes)),
        outputs=[values[value] for value in model.outputs],
    )


def compiled(model: Program, rows: Rows | None) -> Flat:
    return Flat(resized(model, rows), rows and partial(build, model, rows))
