"""Scatters, a value at a time."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from opwright.runtime.references.positions import indexed_positions, stored

_REDUCTIONS: dict[str, Any] = {
    "assign": lambda values, axis: values[-1],
    "add": np.sum,
    "mul": np.prod,
    "multiply": np.prod,
    "mean": lambda values, axis: (
        np.mean(values, axis)
        if values.dtype.kind in "fc"
        else np.sum(values, axis) // len(values)
    ),
    "amax": np.max,
    "amin": np.min,
}


def stored_at(x: Any, indices: list[Any], value: Any, accumulate: bool) -> Any:
    numbers = [
        each
        for index in indices
        for each in (np.nonzero(index) if index.dtype == bool else [index])
    ]
    return stored(x, indexed_positions(x.shape, numbers), value, accumulate)


def put_along(
    x: Any, indices: Any, values: Any, axis: int, reduce: str, include_self: bool
) -> Any:
    out, arrivals = np.array(x, ndmin=1), defaultdict(list)
    indices, values = np.broadcast_arrays(np.atleast_1d(indices), values)
    for at in np.ndindex(indices.shape):
        place = (*at[:axis], indices[at] % out.shape[axis], *at[axis + 1 :])
        arrivals[place].append(values[at])
    for place, group in arrivals.items():
        members = np.array([out[place]] * include_self + group)
        out[place] = np.asarray(_REDUCTIONS[reduce](members, 0)).astype(out.dtype)
    return out.reshape(x.shape)


def segments_pooled(x: Any, ids: Any, pooltype: str) -> tuple[Any, Any]:
    name = {"SUM": "add", "MEAN": "mean", "MIN": "amin", "MAX": "amax"}[pooltype]
    count = max(ids.tolist(), default=-1) + 1
    out, sizes = np.zeros((count, *x.shape[1:]), x.dtype), np.zeros((count, 1), x.dtype)
    for each in set(ids.tolist()):
        out[each], sizes[each] = _REDUCTIONS[name](x[ids == each], 0), np.sum(
            ids == each
        )
    return out, sizes
