"""Norms and scans, an element at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def vector_norm(x: Any, order: float, axis: Any, keepdim: bool) -> Any:
    axis = axis if x.ndim else None
    return np.linalg.vector_norm(x, axis=axis, keepdims=keepdim, ord=order)


def scan(
    reduce: Callable[..., Any],
    x: Any,
    axis: int,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Any:
    """Each result as a reduction of its own."""
    lines = np.moveaxis(x.ravel() if flatten or not x.ndim else x, axis, 0)
    if not lines.size:
        return x.ravel() if flatten else x
    results = [
        reduce(lines[at + exclusive :] if reverse else lines[: at + 1 - exclusive], 0)
        for at in range(len(lines))
    ]
    return np.stack(results, axis).reshape(x.size if flatten else x.shape)


def recurred(factor: Any, term: Any, axis: int) -> Any:
    out = np.array(term, ndmin=1)
    factors, line = np.moveaxis(np.atleast_1d(factor), axis, 0), np.moveaxis(
        out, axis, 0
    )
    for at in range(1, len(line)):
        is_zero = (factors[at] == 0) | (np.isinf(factors[at]) & (line[at - 1] == 0))
        line[at] += np.where(is_zero, 0, factors[at] * line[at - 1])
    return out.reshape(term.shape)


def records(x: Any, axis: int, beats: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The best element so far, and its position."""
    values = np.array(x, ndmin=1)
    places = np.zeros(values.shape, int)
    best, where = np.moveaxis(values, axis, 0), np.moveaxis(places, axis, 0)
    for at in range(1, len(best)):
        wins = beats(best[at], best[at - 1]) | (best[at] != best[at])
        best[at] = np.where(wins, best[at], best[at - 1])
        where[at] = np.where(wins, at, where[at - 1])
    return values.reshape(x.shape), places.reshape(x.shape)
