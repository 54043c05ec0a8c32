"""Reductions, scans and sorting. ONNX says nothing of NaN or of integer overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from opwright.runtime.bridges.onnx.indexing import FAR, iota, sizes_of
from opwright.runtime.bridges.onnx.terms import Term, decline
from opwright.runtime.core.dtypes import INT64, DType, widened


def _is_float(x: Term) -> bool:
    return x.dtype.kind not in "biu"


def _integers(x: Term, dtype: DType) -> Term:
    """`x` in `dtype`, and then in one that wraps around alike and that runtimes have."""
    return x.to(dtype).to(INT64)


def total(x: Term, axes: Sequence[int], keepdim: bool, dtype: DType) -> Any:
    g = x.graph
    if not axes:
        return x
    if dtype.kind not in "biu":
        return g.ReduceSum(x.to(widened(dtype)), axes, keepdims=keepdim)
    sums = _integers(x, dtype)
    if x.dtype == bool:
        return g.ReduceSum(sums, axes, keepdims=keepdim)
    # ONNX Runtime's ReduceSum adds in floating point, and its CumSum does not.
    for axis in axes:
        padded = g.Pad(sums, [1, 0], None, [axis])
        sums = g.Slice(g.CumSum(padded, axis), [-1], [FAR], [axis])
    return sums if keepdim else g.Squeeze(sums, axes)


def _never_empty(x: Term, fill: float) -> Any:
    """`x` with each empty axis padded to 1. Scan of no elements crashes ONNX Runtime."""
    g, sizes = x.graph, sizes_of(x)
    return g.Pad(x, g.Concat(sizes * 0, g.Max(1 - sizes, 0), axis=0), fill)


def _first_state(x: Term, start: float, axis: int) -> Any:
    g = x.graph
    edge = g.Pad(g.Slice(x, [0], [1], [axis]), [1, 0], start, [axis])
    return g.Gather(edge, 0, axis=axis)


def _cut(x: Term, sizes: Term) -> Any:
    return x.graph.Slice(x, sizes * 0, sizes)


def product(x: Term, axes: Sequence[int], keepdim: bool, dtype: DType) -> Any:
    g = x.graph
    if not axes:
        return x
    if dtype.kind not in "biu":
        return g.ReduceProd(x, axes, keepdims=keepdim)
    factors = _never_empty(_integers(x, dtype), 1)
    for axis in reversed(axes):
        factors = g.scan(g.Mul, _first_state(factors, 1, axis), [factors], axis)[0]
    if kept := [at for at in range(x.ndim) if at not in axes]:
        factors = _cut(factors, g.Gather(sizes_of(x), kept))
    return g.Unsqueeze(factors, axes) if keepdim else factors


def mean(x: Term, axes: Sequence[int], keepdim: bool) -> Any:
    if not all([type(size := x.meta.shape[at]) is int and size for at in axes]):
        decline("ReduceMean does not give NaN for no elements")
    return x.graph.ReduceMean(x, axes, keepdims=keepdim) if axes else x


def _signed(x: Term) -> Any:
    """`x` in the same order, in a dtype that runtimes can compare. It undoes itself."""
    return x.graph.BitwiseXor(x, 2**63).to(INT64) if x.dtype == "uint64" else x


def extreme(operator: str, x: Term, axes: Sequence[int], keepdim: bool) -> Any:
    g = x.graph
    if not axes:
        return x
    found = g.add(operator, _signed(x), axes, keepdims=keepdim)
    if x.dtype == "uint64":
        return _signed(found.to(x.dtype))
    if not _is_float(x):
        return found
    return g.Where(g.ReduceMax(g.IsNaN(x), axes, keepdims=keepdim), math.nan, found)


def first_max(x: Term, axis: int) -> Any:
    g = x.graph
    if not x.ndim:
        return g.term(0)
    found = g.ArgMax(_signed(x), axis=axis, keepdims=0)
    if not _is_float(x):
        return found
    missing = g.IsNaN(x).to("int32")
    first = g.ArgMax(missing, axis=axis, keepdims=0)
    return g.Where(g.ReduceMax(missing, [axis], keepdims=0) > 0, first, found)


def running_sum(x: Term, axis: int) -> Any:
    return x.graph.CumSum(x if _is_float(x) else x.to(INT64), axis) if x.ndim else x


def _running(step: Callable[..., Term], start: float, axis: int, *items: Term) -> Term:
    padded = [_never_empty(each, 0) for each in items]
    first = _first_state(padded[0], start, axis)
    states: Term = _cut(
        first.graph.scan(step, first, padded, axis)[1], sizes_of(items[0])
    )
    return states


def running_product(x: Term, axis: int) -> Any:
    factors = x if _is_float(x) else x.to(INT64)
    return _running(x.graph.Mul, 1, axis, factors) if x.ndim else x


def _positions(x: Term, axis: int) -> Any:
    """0, 1, 2 and so on along an axis, in a shape that broadcasts with `x`."""
    g = x.graph
    counting = g.Range(0, g.Gather(g.Shape(x), axis), 1)
    return g.Reshape(counting, [-1] + [1] * (x.ndim - axis - 1))


def recurrence(factor: Term, term: Term, axis: int) -> Any:
    if not term.ndim:
        return term
    later = term.graph.Where(_positions(term, axis) == 0, 0, factor)

    def step(state: Term, a: Term, b: Term) -> Any:
        g = state.graph
        is_cut = (a == 0) | ((state == 0) & g.Not(g.IsNaN(a)))
        return g.Where(is_cut, b, a * state + b)

    return _running(step, 0, axis, later, term)


def running_argmax(x: Term, axis: int) -> Any:
    g = x.graph
    if not x.ndim:
        return g.term(0)
    keys = x if _is_float(x) else _signed(x).to(INT64)
    lowest = -math.inf if _is_float(x) else -(2**63)
    is_record = keys == _running(g.Max, lowest, axis, keys)
    if _is_float(x):
        is_record |= g.IsNaN(x)
    return _running(g.Max, 0, axis, is_record.to(INT64) * _positions(x, axis))


def _order(x: Term, axis: int, descending: bool) -> Any:
    """TopK is stable, but has no place for NaN. So NaN is sorted last, by itself."""
    g = x.graph
    length = g.Shape(x, start=axis, end=axis + 1)

    def order(keys: Term) -> Any:
        return g.TopK(keys, length, outputs=2, axis=axis, largest=descending)[1]

    if not _is_float(x):
        return order(_signed(x))
    missing = g.IsNaN(x)
    by_value = order(g.Where(missing, 0, x))
    by_kind = order(g.GatherElements(missing, by_value, axis=axis))
    return g.GatherElements(by_value, by_kind, axis=axis)


def sort_order(x: Term, axis: int, descending: bool) -> Any:
    return _order(x, axis, descending) if x.ndim else x.graph.term(0)


def row_order(x: Term) -> Any:
    g = x.graph
    order = iota(g, sizes_of(x, 0, 1))
    for column in reversed(range(x.shape[1])):
        keys = g.Gather(g.Gather(x, column, axis=1), order)
        order = g.Gather(order, _order(keys, 0, False))
    return order
