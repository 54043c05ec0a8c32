"""The formulas and gradients of scatters that combine their values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from opwright.runtime.core.dtypes import INT64, DType, is_inexact, summed, widened
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.rules.indexing import picked
from opwright.runtime.rules.scans import delayed

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def reduced_at(
    x: Tensor, places: list[Tensor], values: Tensor, reduce: str, include_self: bool
) -> Tensor:
    """`index_set` with any reduction of `put_along_axis`."""
    if reduce == "assign":
        return std.index_set(x, places, values)
    reduce = "multiply" if reduce == "mul" else reduce
    if not include_self:
        neutral = std.full([], _neutral(reduce, x.dtype), x.dtype, x.device)
        x = std.index_set(x, places, neutral)
    if reduce not in ("add", "mean"):
        flat = std.index_get(std.iota(x.shape, INT64, x.device), places)
        parts = x, flat, std.expand(values, flat.shape)
        old, index, new = [std.flatten(part, 0, -1) for part in parts]
        return std.reshape(std.scatter_reduce(old, index, new, reduce), x.shape)
    total = std.index_set(x, places, values, True)
    if reduce == "add":
        return total
    own = std.full(x.shape, int(include_self), INT64, x.device)
    counts = std.maximum(std.index_set(own, places, 1, True), 1)
    if is_inexact(x.dtype):
        return total / counts
    return (total // counts.to(dtype=summed(x.dtype))).to(dtype=x.dtype)


def stored_last(shape: Shape, indices: list[Tensor]) -> Tensor:
    """Which of the values that `index_set` stores are not overwritten by a later one."""
    rows, device = shape[: len(indices)], indices[0].device
    turn = std.iota(picked(rows, [index.meta for index in indices]), INT64, device)
    turns = std.index_set(std.zeros(rows, INT64, device), indices, turn)
    is_last = std.index_get(turns, indices) == turn
    return std.reshape(is_last, turn.shape + (1,) * (len(shape) - len(rows)))


def _neutral(reduce: str, dtype: DType) -> float:
    """The value that changes no result of this reduction."""
    if reduce not in ("amax", "amin"):
        return int(reduce == "multiply")
    if is_inexact(dtype):
        return -math.inf if reduce == "amax" else math.inf
    if dtype.kind == "b":
        return reduce == "amin"
    return np.iinfo(dtype).min if reduce == "amax" else np.iinfo(dtype).max


def tie_shares(members: Tensor, groups: Tensor, out: Tensor) -> Tensor:
    """One over their number for the members that gave their group's result, else zero."""
    chosen = (members == std.index_get(out, [groups])) | (members != members)
    shares = std.cast(chosen, widened(out.dtype))
    ties = std.index_set(std.zeros_like(out, shares.dtype), [groups], shares, True)
    return shares / std.index_get(ties, [groups])


def other_factors(members: Tensor, groups: Tensor) -> Tensor:
    """The product of the other members of each one's group, found without dividing."""
    order = std.sort_order(groups)
    ids = std.index_get(groups, [order])
    values = std.index_get(members, [order]).to(dtype=widened(members.dtype))

    def earlier(ids: Tensor, values: Tensor) -> Tensor:
        starts = ids != delayed(ids, 0, -1)
        factors = std.where(starts, 0, delayed(values, 0, 1))
        return std.recurrence(factors, std.cast(starts, values.dtype))

    later = std.flip(earlier(std.flip(ids, 0), std.flip(values, 0)), 0)
    return std.index_get(earlier(ids, values) * later, [std.sort_order(order)])
