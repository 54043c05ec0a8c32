"""Resizing and sampling by their definitions, one position at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import scipy

Array = Any


def resize(
    x: Array, sizes: Sequence[int], scale: Sequence[float], mode: str, alignment: str
) -> Array:
    half = Fraction(1, 2)
    for axis, old in enumerate(x.shape[2:]):
        factor = Fraction(f"{scale[axis % len(scale)]:.7g}") if scale else None
        new = math.floor(old * factor) if factor else sizes[axis % len(sizes)]
        step = 1 / factor if factor and new != old else Fraction(old, new)
        slices = []
        for at in range(new):
            source = {
                "corners": Fraction(at * (old - 1), max(new - 1, 1)),
                "centers": (at + half) * step - half,
                "origin": at * step,
            }[alignment]
            if mode == "nearest":
                source = Fraction(math.floor(source + half * (alignment != "origin")))
            source = min(max(source, Fraction(0)), Fraction(old - 1))
            shares = {i: float(1 - abs(source - i)) for i in range(old)}
            slices.append(
                sum(w * x.take(i, axis + 2) for i, w in shares.items() if w > 0)
            )
        x = np.stack(slices, axis + 2)
    return x


def interpolate(
    x: Array,
    tensors: list[Any],
    data_format: str,
    fixed: list[int],
    scale: Sequence[float],
    mode: str,
    alignment: str,
) -> Array:
    out_size, size_tensor, scale_tensor = tensors
    sizes = [] if scale else fixed[2 - x.ndim :]
    if size_tensor or out_size is not None:
        sizes, scale = np.ravel(size_tensor or out_size).tolist(), []
    elif scale_tensor is not None:
        sizes, scale = [], scale_tensor.ravel().tolist()
    axis = data_format.index("C")
    return np.moveaxis(
        resize(np.moveaxis(x, axis, 1), sizes, scale, mode, alignment), 1, axis
    )


def affine_grid(theta: Array, shape: Sequence[int], align_corners: bool) -> Array:
    ticks = [
        np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) if n > 1 else [0.0]
        for n in shape[2:]
    ]
    out = np.zeros((len(theta), *shape[2:], len(ticks)))
    for at in np.ndindex(*shape[2:]):
        point = [tick[i] for tick, i in zip(ticks, at, strict=True)]
        out[:, *at] = theta @ [*point[::-1], 1]
    return out


def grid_sample(
    x: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool
) -> Array:
    sizes, unit = np.array(x.shape[2:]), (grid[..., ::-1] + 1) / 2
    if padding_mode == "reflection":
        unit = 1 - abs(unit % 2 - 1)
    points = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
    low, high = (-3, sizes + 2) if padding_mode == "zeros" else (0, sizes - 1)
    points = np.moveaxis(np.clip(points, low, high), -1, 1)
    out = np.zeros(x.shape[:2] + grid.shape[1:-1])
    for image, channel in np.ndindex(x.shape[:2]):
        out[image, channel] = scipy.ndimage.map_coordinates(
            x[image, channel],
            np.nan_to_num(
                np.rint(points[image]) if mode == "nearest" else points[image]
            ),
            order=int(mode == "bilinear"),
            mode="grid-constant",
        )
    return np.where(np.isnan(points).any(1, keepdims=True), np.nan, out)
