"""Making tensors, slicing them, and reading and storing at indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from opwright.runtime.bridges.onnx.terms import Graph, Term
from opwright.runtime.core.dtypes import FLOAT64, INT64, widened
from opwright.runtime.core.sizes import Dim, Size, surely

FAR: Final = 2**62  # no axis is this long


def sizes_of(x: Term, start: int = 0, end: int | None = None) -> Any:
    """Some of the sizes of `x`, read when the model runs."""
    return x.graph.Shape(x, start=start, **({} if end is None else {"end": end}))


def _count(g: Graph, sizes: Term) -> Any:
    return g.ReduceProd(sizes, keepdims=1)


def _reshaped(x: Term, *sizes: Any) -> Any:
    g = x.graph
    return g.Reshape(x, g.Concat(*map(g.term, sizes), axis=0), allowzero=1)


def iota(g: Graph, sizes: Term) -> Any:
    return g.Reshape(g.Range(0, g.ReduceProd(sizes, keepdims=0), 1), sizes, allowzero=1)


def counting(out: Term) -> Any:
    g = out.graph
    return g.Reshape(g.Range(0, out.size, 1), out.shape, allowzero=1)


def full(out: Term, value: Any) -> Any:
    g = out.graph
    if isinstance(value, Size):
        return g.Expand(g.term(value, out.dtype), out.shape)
    element = np.empty((), out.dtype)
    with np.errstate(all="ignore"):
        element[...] = value
    return g.Expand(g.constant(element), out.shape)


def arange(start: Term, end: Term, step: Term) -> Any:
    """Range adds up its steps, which lets the error of floats grow."""
    g = start.graph
    is_whole = all([each.dtype.kind in "iu" for each in (start, end, step)])
    dtype = INT64 if is_whole else FLOAT64
    start, end, step = (g.Reshape(x.to(dtype), []) for x in (start, end, step))
    if is_whole:
        return g.Range(start, end, step)
    count = g.Ceil((end - start) / step)
    count = g.insist(count, (g.Abs(count) < math.inf) & (g.Abs(step) < math.inf))
    return g.Range(0, count.to(INT64), 1).to(dtype) * step + start


def _within_reach(bounds: Sequence[Dim]) -> list[Dim]:
    return [min(max(b, -FAR), FAR) if type(b) is int else b for b in bounds]


def sliced(
    x: Term,
    axes: Sequence[int],
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    strides: Sequence[Dim],
) -> Any:
    """Going back, ONNX clamps bounds otherwise than Python. So such axes are flipped."""
    g = x.graph
    flipped, parts = [], []
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        if stride < 0:
            flipped.append(axis)
            start, end, stride = -1 - start, -1 - end, -stride
        if not all(map(surely, (start == 0, end >= FAR - 1, stride == 1))):
            parts.append((start, end, axis, stride))
    if count := len(flipped):
        x = g.Slice(x, [-1] * count, [-FAR] * count, flipped, [-1] * count)
    return g.Slice(x, *map(_within_reach, zip(*parts, strict=True))) if parts else x


def slice_scatter(x: Term, value: Term, *slices: Any) -> Any:
    g, shape = x.graph, sizes_of(x)
    places = sliced(iota(g, shape), *slices)
    flat = [g.Reshape(t, [-1]) for t in (x, places, g.Expand(value, sizes_of(places)))]
    return g.Reshape(g.ScatterElements(*flat), shape, allowzero=1)


def as_indices(index: Term) -> Any:
    """In a dtype that ONNX indexes with. What is out of range stays so."""
    if index.dtype == "uint64":
        index = index.graph.Min(index, FAR)
    return index if index.dtype == "int32" else index.to(INT64)


def _rows(x: Term, indices: Sequence[Term]) -> Any:
    """Indices of the leading axes as one. Looking each up in its range checks it."""
    g = x.graph
    rows = None
    for axis, index in enumerate(indices):
        size = g.Gather(sizes_of(x), axis)
        found = g.Gather(g.Range(0, size, 1), as_indices(index))
        rows = found if rows is None else rows * size + found
    return rows


def index_get(x: Term, indices: Sequence[Term]) -> Any:
    g, rank = x.graph, len(indices)
    if rank == 1:
        return g.Gather(x, as_indices(indices[0]))
    table = _reshaped(x, _count(g, sizes_of(x, 0, rank)), sizes_of(x, rank))
    return g.Gather(table, _rows(x, indices))


def index_set(x: Term, indices: Sequence[Term], value: Term, accumulate: bool) -> Any:
    """ScatterND would be shorter, but runtimes let repeated indices race in it."""
    g, rank = x.graph, len(indices)
    rows, rest = _rows(x, indices), sizes_of(x, rank)
    height, width = _count(g, sizes_of(x, 0, rank)), _count(g, rest)
    count = _count(g, sizes_of(rows))
    value = g.Expand(value, g.Concat(sizes_of(rows), rest, axis=0))
    table, value = _reshaped(x, height, width), _reshaped(value, count, width)
    rows = _reshaped(rows, count)
    places = g.Expand(g.Unsqueeze(rows, [1]), sizes_of(value))
    if accumulate:
        dtype = "int32" if x.dtype == bool else widened(x.dtype)
        table = g.ScatterElements(
            table.to(dtype), places, value.to(dtype), reduction="add"
        )
    else:  # every store to one place is given the value of the last
        last = g.ScatterElements(
            g.Expand(0, height), rows, iota(g, count), reduction="max"
        )
        table = g.ScatterElements(table, places, g.Gather(value, g.Gather(last, rows)))
    return g.Reshape(table, sizes_of(x), allowzero=1)


def scatter_reduce(x: Term, index: Term, value: Term, reduce: str) -> Any:
    g, places = x.graph, as_indices(index)
    reduction = {"amax": "max", "amin": "min", "multiply": "mul"}[reduce]
    if x.dtype == bool:
        x, value = x.to("uint8"), value.to("uint8")
    combined = g.ScatterElements(x, places, value, reduction=reduction)
    if x.dtype.kind in "iu" or reduce == "multiply":
        return combined
    marks = [g.IsNaN(each).to("int32") for each in (x, value)]
    missing = g.ScatterElements(marks[0], places, marks[1], reduction="max")
    return g.Where(missing > 0, math.nan, combined)


def nonzero(x: Term) -> Any:
    g = x.graph
    if x.ndim:
        return g.Transpose(g.NonZero(x.to(bool)), perm=[1, 0])
    return g.Expand(0, g.Concat(g.Reshape(x.to(bool).to(INT64), [1]), [0], axis=0))
