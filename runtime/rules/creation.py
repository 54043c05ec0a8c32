"""The shapes and dtypes of tensors made from numbers."""

from __future__ import annotations

from opwright.runtime.core.dtypes import FLOAT32, INT64, DType, is_inexact
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import Shape
from opwright.runtime.core.sizes import Dim, Size, surely


def counted(*dtypes: DType) -> DType:
    """The default dtype of a range with such bounds."""
    return FLOAT32 if any(map(is_inexact, dtypes)) else INT64


def whole(number: Dim, name: str) -> Dim:
    """A `Scalar` that stands for a size."""
    if isinstance(number, Size):
        return number
    if isinstance(number, complex) or number % 1:
        raise ArgumentError(f"{name} must be a whole number, not {number}")
    return int(number)


def matrix(rows: Dim, columns: Dim) -> Shape:
    rows = whole(rows, "num_rows")
    return rows, rows if surely(columns == -1) else whole(columns, "num_columns")
