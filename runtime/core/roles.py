"""Roles: what an attribute means for the axes of an input.

A role checks the attribute and gives it one canonical form before any rule, kernel,
formula or gradient sees it. Resolving a resolved value changes nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import agree, require, surely

Axes: TypeAlias = "tuple[int, ...]"
Role: TypeAlias = "Callable[[Any, Shape], Any]"


def _position(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def axis_of(axis: int, shape: Shape) -> int:
    """One axis. A 0-d tensor counts as having one."""
    return _position(axis, len(shape) or 1)


def axes_of(axes: Axes, shape: Shape) -> Axes:
    """Distinct axes, in the order given."""
    resolved = tuple([_position(axis, len(shape) or 1) for axis in axes])
    if len(set(resolved)) < len(resolved):
        raise ShapeError(f"{list(axes)} names an axis twice")
    return resolved if shape else ()


def reduced_axes(axes: Axes, shape: Shape) -> Axes:
    """Distinct axes, sorted. An empty list means all."""
    return tuple(sorted(axes_of(axes, shape) or range(len(shape))))


def unit_axes(axes: Axes, shape: Shape) -> Axes:
    """Axes of size one. An empty list means all such axes."""
    return tuple(sorted(axes_of(axes, shape))) or tuple(
        axis for axis, size in enumerate(shape) if size == 1
    )


def new_axis(axis: int, shape: Shape) -> int:
    """The position of one added axis."""
    return _position(axis, len(shape) + 1)


def new_axes(axes: Axes, shape: Shape) -> Axes:
    """Axes added one after another. Resolves to their final positions, sorted."""
    added = [False] * len(shape)
    for axis in axes:
        added.insert(_position(axis, len(added) + 1), True)
    return tuple(axis for axis, is_new in enumerate(added) if is_new)


def permutation(axes: Axes, shape: Shape) -> Axes:
    """Every axis, once."""
    if len(axes) != len(shape):
        raise ShapeError(f"{list(axes)} must name each of the {len(shape)} axes")
    return axes_of(axes, shape)


def new_shape(sizes: Shape, shape: Shape) -> Shape:
    """A shape of as many elements. -1 is inferred; 0 copies the input's size.

    For an empty input, 0 is a plain zero unless there is also a -1.
    """
    total = math.prod(shape)
    free = [axis for axis, size in enumerate(sizes) if surely(size == -1)]
    if len(free) > 1 or any(surely(size < -1) for size in sizes):
        raise ShapeError(f"{list(sizes)} may hold one -1 and no other negative size")
    resolved = list(sizes)
    if free or not surely(total == 0):
        for axis, size in enumerate(sizes[: len(shape)]):
            resolved[axis] = shape[axis] if surely(size == 0) else size
    problem = f"cannot arrange {total} elements as {list(sizes)}"
    if free:
        known = -math.prod(resolved)
        require(not surely(known == 0), problem)
        resolved[free[0]] = total // known
    agree(math.prod(resolved), total, problem)
    return tuple(resolved)


def expanded_shape(sizes: Shape, shape: Shape) -> Shape:
    """A shape that the input broadcasts to. -1 keeps the input's size."""
    added = len(sizes) - len(shape)
    problem = f"cannot expand {list(shape)} to {list(sizes)}"
    require(added >= 0 and not any(surely(n < 0) for n in sizes[:added]), problem)
    resolved = list(sizes[:added])
    for old, new in zip(shape, sizes[added:], strict=True):
        if surely(new == -1):
            new = old
        elif not surely(old == 1):
            new = agree(old, new, problem)
        require(new >= 0, problem)
        resolved.append(new)
    return tuple(resolved)


def repeats(counts: Shape, shape: Shape) -> Shape:
    """A count for each axis, aligned at the last. Missing ones are 1."""
    for count in counts:
        require(count >= 0, f"{list(counts)} holds a negative count")
    return (1,) * (len(shape) - len(counts)) + counts


ROLES: Final[dict[str, Role]] = {
    role.__name__: role
    for role in (
        axis_of,
        axes_of,
        reduced_axes,
        unit_axes,
        new_axis,
        new_axes,
        permutation,
        new_shape,
        expanded_shape,
        repeats,
    )
}
