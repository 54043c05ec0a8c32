"""Tensors made from numbers: their shapes and dtypes, and parts of their formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import FLOAT32, FLOAT64, INT64, DType, is_inexact
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.core.sizes import Dim, largest, surely

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def counted(*dtypes: DType) -> DType:
    """The default dtype of a range with such bounds."""
    return FLOAT32 if any(map(is_inexact, dtypes)) else INT64


def matrix(rows: Dim, columns: Dim) -> Shape:
    return rows, rows if surely(columns == -1) else columns


def one_number(x: Tensor) -> Tensor:
    """A tensor of one element as a 0-d `float64`."""
    return std.reshape(x, []).to(dtype=FLOAT64)


def spaced(start: Tensor, stop: Tensor, number: Tensor) -> Tensor:
    """`linspace` in `float64`."""
    number = std.checked(number, number >= 0, "the number of values is negative")
    first, last, count = [one_number(each) for each in (start, stop, number)]
    steps = std.arange(0, number, 1, FLOAT64)
    gaps = std.maximum(count - 1, 1)
    return std.where(steps == gaps, last, first + steps * ((last - first) / gaps))


def triangle(rows: Dim, columns: Dim, offset: Dim) -> Dim:
    """How many elements of a matrix lie on or below the diagonal `offset`."""

    def corner(side: Dim) -> Dim:
        return largest(side, 0) * (largest(side, 0) + 1) // 2

    unbounded = corner(rows + offset) - corner(offset)
    return unbounded - corner(rows + offset - columns) + corner(offset - columns)


def row_lengths(rows: Dim, columns: Dim, offset: Dim, place: str | None) -> Tensor:
    """How many elements of each row lie on or below the diagonal `offset`."""
    reach = std.iota([rows], INT64, place) + (offset + 1)
    return std.minimum(std.maximum(reach, 0), columns)


def runs_of_columns(starts: Tensor, lengths: Tensor, total: Dim) -> Tensor:
    """The rows and columns of `total` elements, of which each row has one run."""
    ends, turns = std.running_sum(lengths), std.iota([total], INT64, starts.device)
    rows = std.searchsorted(ends, turns, right=True)
    with own_indices:
        shifts = std.index_get(starts + lengths - ends, [rows])
    return std.stack([rows, turns + shifts])
