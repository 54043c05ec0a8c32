"""What `batch` formulas share. Each tensor has a leading axis: the batch, or one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.library import std
from opwright.runtime.core.shapes import broadcast
from opwright.runtime.core.sizes import surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def padded_batch(x: Tensor, rank: int) -> Tensor:
    """x with axes of size one after its first, so that it broadcasts as one element."""
    added = range(1, 1 + rank - x.ndim)
    return std.unsqueeze(x, list(added)) if added else x


def full_batch(x: Tensor, *others: Tensor) -> Tensor:
    """x, repeated if it is shared by a batch that `others` have."""
    size = broadcast([("the batch", each.shape[:1]) for each in (x, *others)])
    return std.expand(x, size + x.shape[1:]) if _is_shared(x) else x


def batch_indices(x: Tensor, indices: list[Tensor]) -> list[Tensor]:
    """Indices with which each element of the batch picks from its own part of x."""
    rank = max(index.ndim for index in indices)
    rows = std.iota((x.shape[0], *[1] * (rank - 1)), "int64", x.device)
    return [rows, *[padded_batch(index, rank) for index in indices]]


def batch_product(x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    is_row, is_column = x.ndim == 2, y.ndim == 2
    flip_x, flip_y = transpose_x and not is_row, transpose_y and not is_column
    # Against one matrix, the batch is just more rows.
    if _is_shared(y) and y.ndim <= 3:
        return std.matmul(x, std.squeeze(y, 0), flip_x, flip_y)
    if _is_shared(x) and x.ndim <= 3 and is_column:
        return std.matmul(y, std.squeeze(x, 0), False, not flip_x)
    x = std.unsqueeze(x, 1) if is_row else x
    y = std.unsqueeze(y, 2) if is_column else y
    rank = max(x.ndim, y.ndim)
    x, y = padded_batch(x, rank), padded_batch(y, rank)
    if surely(x.shape[-2 if flip_x else -1] == 1):  # outer products need no BLAS
        out = (x.mT if flip_x else x) * (y.mT if flip_y else y)
    else:
        out = std.matmul(x, y, flip_x, flip_y)
    dropped = [-2] * is_row + [-1] * is_column
    return std.squeeze(out, dropped) if dropped else out


def batch_sums(
    x: Tensor, axis: int, flatten: bool, exclusive: bool, reverse: bool
) -> Tensor:
    if x.ndim > 1 and not flatten:
        return std.cumsum(x, axis % (x.ndim - 1) + 1, False, exclusive, reverse)
    lines = x.reshape([x.shape[0], math.prod(x.shape[1:])])
    sums = std.cumsum(lines, 1, False, exclusive, reverse)
    return sums if flatten else sums.reshape(x.shape)


def _is_shared(x: Tensor) -> bool:
    return surely(x.shape[0] == 1)
