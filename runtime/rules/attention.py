"""The parts of attention that depend on shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import largest, require, surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def attention_scale(query: Tensor) -> Any:
    features = largest(query.shape[-1], 1)
    if isinstance(features, int):
        return features**-0.5
    return std.rsqrt(std.full((), features, query.dtype, query.device))


def shared_heads(x: Tensor, query: Shape) -> Tensor:
    """A key or value with each head repeated, where broadcasting would not do."""
    if min(x.ndim, len(query)) < 4:
        return x
    *batch, heads, rows, columns = x.shape
    wanted = query[-3]
    if surely(heads == wanted) or surely(heads == 1) or surely(wanted == 1):
        return x
    problem = f"{wanted} heads of the query do not divide among {heads}"
    require(heads > 0, problem)
    require(wanted % heads == 0, problem)
    shape = (*batch, heads, wanted // heads, rows, columns)
    repeated = std.expand(std.unsqueeze(x, -3), shape)
    return std.reshape(repeated, (*batch, wanted, rows, columns))
