"""Moves of pixels, borders and diagonals, by plain slicing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def pixels_shuffled(x: Any, factor: int, data_format: str) -> Any:
    images = np.moveaxis(x, data_format.index("C"), 1)
    n, c, h, w = images.shape
    out = np.empty((n, c // factor**2, h * factor, w * factor), x.dtype)
    for at, (i, j) in enumerate(np.ndindex(factor, factor)):
        out[:, :, i::factor, j::factor] = images[:, at :: factor**2]
    return np.moveaxis(out, 1, data_format.index("C"))


def pixels_unshuffled(x: Any, factor: int, data_format: str) -> Any:
    images = np.moveaxis(x, data_format.index("C"), 1)
    n, c, h, w = images.shape
    out = np.empty((n, c * factor**2, h // factor, w // factor), x.dtype)
    for at, (i, j) in enumerate(np.ndindex(factor, factor)):
        out[:, at :: factor**2] = images[:, :, i::factor, j::factor]
    return np.moveaxis(out, 1, data_format.index("C"))


def volumes_padded(
    x: Any, paddings: Sequence[int], mode: str, value: float, data_format: str
) -> Any:
    margins = np.zeros((5, 2), int)
    margins[[data_format.index(axis) for axis in "WHD"]] = np.reshape(paddings, (3, 2))
    name: Any = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    options = {"constant_values": value} if mode == "constant" else {}
    grown = np.pad(x, np.maximum(margins, 0), name, **options)
    cuts = zip(np.maximum(-margins, 0), grown.shape, strict=True)
    return grown[tuple(slice(before, size - after) for (before, after), size in cuts)]


def diagonal_filled(x: Any, value: float, offset: int, wrap: bool) -> Any:
    out = x.copy()
    for row in range(len(x)):
        column = (row % (x.shape[1] + 1) if wrap else row) + offset
        if 0 <= column < x.shape[-1]:
            out[(*[row] * (x.ndim - 1), column)] = value
    return out
