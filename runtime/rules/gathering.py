"""The shapes that gathers give, and their indices in the form that `index_get` takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import INT64
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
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
    return [
        (
            index
            if at == axis
            else std.iota([size] + [1] * (index.ndim - at - 1), INT64, index.device)
        )
        for at, size in enumerate(index.shape or (1,))
    ]


def unwrapped(ids: Tensor, size: Dim) -> Tensor:
    """`ids`, with the negative ones made out of range rather than counted from the end."""
    ids = ids.to(dtype=INT64)
    return std.where(ids < 0, size, ids)
