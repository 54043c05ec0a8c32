"""The shapes that gathers give, and their indices in the form that `index_get` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.errors import IndexingError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.shapes import same_shape
from opwright.runtime.core.sizes import Dim, agree, require

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def listed(shape: Shape) -> Shape:
    """The shape of one index or a vector of them, which may come as a column."""
    problem = f"the index must be 0-d, a vector or a column, not {list(shape)}"
    require(len(shape) <= 2, problem)
    for size in shape[1:]:
        agree(size, 1, problem)
    return shape[:1]


def taken(shape: Shape, index: Shape, axis: int) -> Shape:
    problem = f"indices of shape {list(index)} do not fit {list(shape)} off axis {axis}"
    require(len(index) == len(shape), problem)
    for at, (size, wanted) in enumerate(zip(shape, index, strict=True)):
        require(at == axis or wanted <= size, problem)
    return index


def grid(index: Tensor, axis: int) -> list[Tensor]:
    """Indices for every axis: `index` on `axis`, and each element's own position."""
    axes = range(index.ndim or 1)
    return [index if at == axis else positions(index, at) for at in axes]


def unwrapped(ids: Tensor, size: Dim) -> Tensor:
    """`ids`, with the negative ones made out of range rather than counted from the end."""
    ids = ids.to(dtype=INT64)
    return std.where(ids < 0, size, ids)


def positions(x: Tensor, axis: int) -> Tensor:
    """The position of each element along an axis, in a shape that broadcasts to x."""
    shape = x.shape[axis : axis + 1] + (1,) * (x.ndim - axis - 1)
    return std.iota(shape, INT64, x.device)


def addressed(x: Tensor, index: Tensor) -> tuple[Tensor, list[Tensor]]:
    """What `index_get` takes, for an index whose last axis holds positions in x."""
    require(index.ndim, "the index needs an axis to hold its positions")
    if index.shape[-1]:
        return x, [std.select(index, -1, at) for at in range(index.shape[-1])]
    return std.unsqueeze(x, 0), [std.zeros(index.shape[:-1], INT64, x.device)]


def unmasked(shape: Shape, indices: list[Tensor]) -> list[Tensor]:
    """`indices`, with each mask replaced by the positions where it holds."""
    found: list[Tensor] = []
    for index in indices:
        if index.dtype.kind != "b":
            found.append(index)
            continue
        covered = shape[len(found) : len(found) + index.ndim]
        if not index.ndim or not same_shape(index.shape, covered):
            raise IndexingError(
                f"a mask of shape {list(index.shape)} does not match {list(shape)} "
                f"from axis {len(found)}"
            )
        places = std.nonzero(index)
        found += [std.select(places, 1, at) for at in range(index.ndim)]
    return found
