"""Sorting and counting with Python's own lists."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np


def _key(value: Any) -> tuple[bool, Any]:
    """Puts NaN after every number."""
    return (True, 0) if value != value else (False, value)


def ranked(
    x: Any, axis: int, descending: bool, k: int | None = None
) -> tuple[Any, Any]:
    if not x.ndim:
        return x, np.zeros((), int)
    lines = np.moveaxis(x, axis, -1)
    order = np.zeros(lines.shape, int)
    for at in np.ndindex(lines.shape[:-1]):
        keys = list(map(_key, lines[at].tolist()))
        order[at] = sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)
    order = np.moveaxis(order[..., :k], -1, axis)
    return np.take_along_axis(x, order, axis), order


def most_frequent(x: Any, axis: int, keepdim: bool) -> tuple[Any, Any]:
    def place(line: Any) -> int:
        ranks = [(-max(np.sum(line == v), 1), _key(v)) for v in line.tolist()]
        return max(at for at, rank in enumerate(ranks) if rank == min(ranks))

    if not x.ndim:
        return x, np.zeros((), int)
    lines = np.moveaxis(x, axis, -1)
    found = [place(lines[at]) for at in np.ndindex(lines.shape[:-1])]
    places = np.expand_dims(np.array(found, int).reshape(lines.shape[:-1]), axis)
    values = np.take_along_axis(x, places, axis)
    return (values, places) if keepdim else (values.squeeze(axis), places.squeeze(axis))


def insertion_points(sequence: Any, values: Any, right: bool) -> Any:
    out = np.zeros(values.shape, int)
    for at in np.ndindex(values.shape):
        keys, key = map(_key, sequence[at[: sequence.ndim - 1]]), _key(values[at])
        out[at] = sum(each <= key if right else each < key for each in keys)
    return out


def distinct(x: Any, axes: Sequence[int], sort: bool, *wanted: bool) -> tuple[Any, ...]:
    """The results of `unique`; without `sort`, only neighbours are compared."""
    source, axis = (x, axes[0]) if axes else (x.ravel(), 0)
    things = [each.ravel().tolist() for each in np.moveaxis(source, axis, 0)]
    order = list(range(len(things)))
    if sort:
        order.sort(key=lambda at: list(map(_key, things[at])))
    groups = [list(run) for _, run in itertools.groupby(order, things.__getitem__)]
    first, inverse = np.array([g[0] for g in groups], int), np.zeros(len(things), int)
    for number, group in enumerate(groups):
        inverse[group] = number
    extras = first, inverse, np.array(list(map(len, groups)), int)
    asked = [each if flag else None for each, flag in zip(extras, wanted, strict=True)]
    return source.take(first, axis), *asked


def binned(
    x: Any, weight: Any, bins: int, low: float, high: float, density: bool
) -> Any:
    if low == high and x.size:
        low, high = float(x.min()), float(x.max())
    if low == high:
        low, high = low - 1, high + 1
    weights = None if weight is None else weight.astype(float)
    return np.histogram(x, bins, (low, high), density, weights)[0]
