"""Buffers, and affine ways to read them. Offsets and strides count elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from opwright.runtime.compiler.scalars import Expr, bits_of, node, rewrite, walk

Ints: TypeAlias = "tuple[int, ...]"


class Buffer:
    """One array of a compiled function."""

    __slots__ = ("dtype", "order", "shape", "strides")

    def __init__(
        self,
        shape: Ints,
        dtype: str,
        strides: Ints | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self.order = tuple(range(len(shape)) if order is None else order)
        self.strides = dense_strides(shape, self.order) if strides is None else strides

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * bits_of(self.dtype) // 8

    @property
    def is_row_major(self) -> bool:
        return self.whole().strides == Buffer(self.shape, self.dtype).whole().strides

    def whole(self) -> Access:
        pairs = zip(self.shape, self.strides, strict=True)
        return Access(self, 0, tuple([step * (size != 1) for size, step in pairs]))


class Access(NamedTuple):
    """The element `offset + index @ strides`. An axis of size one has stride zero."""

    buffer: Buffer | None  # None for an `index` expression, which is the position
    offset: int
    strides: Ints

    def permuted(self, axes: Iterable[int]) -> Access:
        return self._replace(strides=tuple([self.strides[axis] for axis in axes]))

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> Access:
        strides = list(self.strides)
        offset = self.offset + start * strides[axis]
        strides[axis] *= step * (count != 1)
        return Access(self.buffer, offset, tuple(strides))

    def reshaped(self, old: Ints, new: Ints) -> Access | None:
        """The same elements in another shape, if strides can say that."""
        runs: list[list[int]] = []  # of evenly spaced elements: a count and a stride
        for size, stride in zip(old, self.strides, strict=True):
            if size != 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = [runs[-1][0] * size, stride]
            elif size != 1:
                runs.append([size, stride])
        strides = []
        for size in new:
            if size == 1:
                strides.append(0)
                continue
            if runs[0][0] % size:
                return None
            runs[0][0] //= size
            strides.append(runs[0][0] * runs[0][1])
            if runs[0][0] == 1:
                del runs[0]
        return self._replace(strides=tuple(strides))


def dense_strides(shape: Ints, order: Sequence[int]) -> Ints:
    """The strides without gaps for which `order` runs from the slowest axis."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def load(access: Access) -> Expr:
    assert access.buffer is not None
    return node("load", access.buffer.dtype, (), access)


def leaves(roots: Iterable[Expr]) -> list[Expr]:
    """The loads and indices. A load with an argument adds that to its offset."""
    return [each for each in walk(roots) if type(each.value) is Access]


def moved(
    root: Expr,
    move: Callable[[Access], Access | None],
    done: dict[Expr, Expr] | None = None,
) -> Expr:
    """`root` with each access changed. This is all that a view costs."""

    def change(expr: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if type(expr.value) is not Access:
            return None
        access = move(expr.value)
        assert access is not None
        return node(expr.op, expr.dtype, args, access)

    return rewrite(root, change, done)


def memory_order(shape: Ints, roots: Iterable[Expr]) -> Ints:
    """The axes, slowest first, in the order that suits most of the full-size loads."""
    natural = tuple(range(len(shape)))
    units = [axis for axis in natural if shape[axis] == 1]
    others = [axis for axis in natural if shape[axis] != 1]
    votes = {tuple(others): 0.5}
    for leaf in leaves(roots) if len(others) > 1 else ():
        steps = [-abs(stride) for stride in leaf.value.strides]
        if leaf.op == "load" and all(steps[axis] for axis in others):
            order = tuple(sorted(others, key=steps.__getitem__))
            votes[order] = votes.get(order, 0) + 1
    best = max(votes, key=votes.__getitem__)
    return natural if best == tuple(others) else (*units, *best)


def refinement(a: Ints, b: Ints) -> Ints | None:
    """The shape with fewest axes from which both come by merging neighbours."""
    cuts = {math.prod(shape[:at]) for shape in (a, b) for at in range(len(shape) + 1)}
    ordered = sorted(cuts)
    steps = list(zip(ordered, ordered[1:], strict=False))
    if math.prod(a) != math.prod(b) or any(high % low for low, high in steps):
        return None
    return tuple([high // low for low, high in steps])


def origins(coarse: Ints, fine: Ints) -> list[int]:
    """For each axis of `fine`, the axis of `coarse` that it was split from."""
    found, axis, count = [], 0, 1
    for size in fine:
        found.append(axis)
        count *= size
        if count == coarse[axis]:
            axis, count = axis + 1, 1
    return found
