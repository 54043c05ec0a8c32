"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from opwright.runtime.core.errors import ArgumentError, ShapeError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, agree, surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_LIKELY = 64  # stands for a named size when costs are compared


class _Operand(NamedTuple):
    tensor: Tensor
    labels: list[str]


def _labels(term: str, count: int, equation: str) -> list[str]:
    """A label for each axis. `...` stands for `count` axes, numbered from the last."""
    found = _TERM.fullmatch(term)
    if not found:
        raise ArgumentError(f"{term!r} in {equation!r} is not letters and one `...`")
    run = [f"...[{at}]" for at in range(-count, 0) if found[2]]
    return [*found[1], *run, *found[3]]


def _parsed(equation: str, shapes: list[Shape]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ArgumentError(
            f"{equation!r} is for {len(terms)} tensors, not {len(shapes)}"
        )
    inputs, widest = [], 0
    for term, shape in zip(terms, shapes, strict=True):
        spare = len(shape) - len(term.replace("...", ""))
        inputs.append(_labels(term, spare, equation))
        if len(inputs[-1]) != len(shape):
            raise ShapeError(f"{term!r} does not fit a tensor of {len(shape)} axes")
        widest = max(widest, spare)
    if not arrow:
        once = [c for c in sorted(left) if c.isalpha() and left.count(c) == 1]
        right = "..." + "".join(once)
    output = _labels(right, widest, equation)
    for label in output:
        if output.count(label) > 1 or not any(label in each for each in inputs):
            raise ArgumentError(
                f"{label} must be in the result only once, and in an input: {equation!r}"
            )
    return inputs, output


def _without_repeats(x: Tensor, labels: list[str]) -> _Operand:
    for a, b in itertools.combinations(range(len(labels)), 2):
        if labels[a] == labels[b]:
            agree(x.shape[a], x.shape[b], f"the axes named {labels[a]} differ in size")
            rest = [label for at, label in enumerate(labels) if at not in (a, b)]
            return _without_repeats(std.diagonal(x, 0, a, b), [*rest, labels[a]])
    return _Operand(x, labels)


def _arranged(
    x: _Operand, groups: Sequence[list[str]], sizes: dict[str, Dim]
) -> Tensor:
    """An axis for each group of labels, and the sum over those in none."""
    tensor, wanted = x.tensor, [label for group in groups for label in group]
    kept = [label for label in x.labels if label in wanted]
    if summed := [at for at, label in enumerate(x.labels) if label not in wanted]:
        tensor = std.sum(tensor, summed, tensor.dtype)
    if kept != wanted:
        tensor = std.transpose(tensor, [kept.index(label) for label in wanted])
    if all(len(group) == 1 for group in groups):
        return tensor
    return std.reshape(tensor, [math.prod(map(sizes.__getitem__, g)) for g in groups])


def _product(
    x: _Operand, y: _Operand, needed: set[str], sizes: dict[str, Dim]
) -> _Operand:
    shared = [label for label in x.labels if label in y.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = (
        [label for label in each.labels if label in needed and label not in shared]
        for each in (x, y)
    )
    leading = [batch] if batch else []
    left = _arranged(x, [*leading, rows, inner], sizes)
    right = _arranged(y, [*leading, inner, columns], sizes)
    labels = batch + rows + columns
    result = left @ right if inner else left * right
    return _Operand(std.reshape(result, [sizes[label] for label in labels]), labels)


def likely_size(size: Dim) -> int:
    return size if isinstance(size, int) else _LIKELY


def contracted(tensors: list[Tensor], equation: str) -> Tensor:
    """`einsum`. Each product is of the pair that adds the least to what is held."""
    inputs, output = _parsed(equation, [x.shape for x in tensors])
    operands = list(map(_without_repeats, tensors, inputs))
    sizes: dict[str, Dim] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape, strict=True):
            if surely(sizes.get(label, 1) == 1):
                sizes[label] = size
            elif not surely(size == 1):
                problem = f"the size {label} is both {sizes[label]} and {size}"
                sizes[label] = agree(sizes[label], size, problem)
    for at, (x, labels) in enumerate(operands):
        # An axis that broadcasts is as good as absent.
        pairs = zip(labels, x.shape, strict=True)
        kept = [a for a, n in pairs if surely(sizes[a] == 1) or not surely(n == 1)]
        if kept != labels:
            operands[at] = _Operand(std.reshape(x, [sizes[a] for a in kept]), kept)

    def needed_after(pair: tuple[int, int]) -> set[str]:
        others = [each.labels for at, each in enumerate(operands) if at not in pair]
        return set(output).union(*others)

    def growth(pair: tuple[int, int]) -> int:
        x, y = (set(operands[at].labels) for at in pair)
        new, *old = (
            math.prod(likely_size(sizes[label]) for label in labels)
            for labels in ((x | y) & needed_after(pair), x, y)
        )
        return new - sum(old)

    while len(operands) > 1:
        a, b = min(itertools.combinations(range(len(operands)), 2), key=growth)
        operands[a] = _product(operands[a], operands[b], needed_after((a, b)), sizes)
        del operands[b]
    return _arranged(operands[0], [[label] for label in output], sizes)
