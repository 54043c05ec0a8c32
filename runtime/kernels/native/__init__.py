"""Kernels in machine code, for large NumPy arrays. LLVM loads when one is first used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape

LARGE: Final = 2**15  # elements

Action: TypeAlias = Literal["read", "store", "add"]


def repays(xp: ArrayModule, elements: int) -> bool:
    """Whether work on so many elements is worth compiling for."""
    return xp is np and elements >= LARGE


def gathered(x: Array, indices: Sequence[Array]) -> Array:
    """`x[*indices]`, which is not empty."""
    from opwright.runtime.kernels.native.indexing import read

    return read(x, indices)


def copy(source: Array, target: Array) -> None:
    """`target[...] = source`, for one shape and dtype. NumPy pays for each short row."""
    from opwright.runtime.kernels.native.indexing import copy

    copy(source, target)


def scattered(
    x: Array | Shape, indices: Sequence[Array], value: Array, action: Action
) -> Array:
    """A copy of x, or zeros of that shape, with the values put in one after another."""
    from opwright.runtime.kernels.native.indexing import written

    return written(x, indices, value, action)
