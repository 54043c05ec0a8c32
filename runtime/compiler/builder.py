"""The builder: what a mapper for the `loops` target says an op with.

Nothing here computes. An elementwise op extends an expression, and a view changes how
its leaves are read. Only a reduction, or a view that strides cannot say, stores.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Final, NoReturn

import numpy as np

from opwright.runtime.compiler import scalars
from opwright.runtime.compiler.layout import (
    Access,
    Buffer,
    Ints,
    leaves,
    load,
    memory_order,
    moved,
)
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.scalars import COSTLY, FLOATS, HALVES, Expr, Unfusable
from opwright.runtime.compiler.stores import Stores
from opwright.runtime.core.dtypes import as_dtype, name_of
from opwright.runtime.core.errors import KernelError

MOST_PARTS: Final = 8
_FOR_FLOATS: Final = scalars.FUNCTIONS | {"div", "sqrt", "floor", "rint", "copysign"}
_FOR_BITS: Final = ("and", "or", "xor", "not")


def _function(op: str) -> Callable[..., Lazy]:
    return lambda self, *operands: self.apply(op, *operands)


def _reduction(kind: str) -> Callable[..., Lazy]:
    return lambda self, x, axis, keepdim=False: self.reduce(kind, x, axis, keepdim)


class Builder:
    """Operands broadcast, and must have one dtype. A number takes that dtype."""

    def __init__(self, dtypes: frozenset[str], is_host: bool, has_masks: bool) -> None:
        self.dtypes, self.is_host = dtypes, is_host  # of the target
        self.stores = Stores(has_masks)
        # Of the op at hand: the dtype of its result, and whether that is broadcast.
        self.result: Any = None
        self.is_spread = False

    exp, expm1, log, log1p = map(_function, ("exp", "expm1", "log", "log1p"))
    tanh, erf, erfc, sin, cos = map(_function, ("tanh", "erf", "erfc", "sin", "cos"))
    sqrt, floor, rint, copysign = map(_function, ("sqrt", "floor", "rint", "copysign"))
    abs, maximum, minimum = map(_function, ("abs", "max", "min"))
    sum, prod, max, min = map(_reduction, ("add", "mul", "max", "min"))

    def decline(self, reason: str) -> NoReturn:
        """Leave this call to the op's ordinary kernel."""
        raise Unfusable(reason)

    def lazy(self, shape: Ints, expr: Expr) -> Lazy:
        return Lazy(self, shape, ((0, expr),))

    def full(self, shape: Iterable[int], value: Any, dtype: Any) -> Lazy:
        return self.lazy(tuple(shape), scalars.const(value, self._name(dtype)))

    def iota(self, shape: Iterable[int]) -> Lazy:
        """The position of each element in row-major order, as `int64`."""
        shape = tuple(shape)
        access = Buffer(shape, "int64").whole()._replace(buffer=None)
        return self.lazy(shape, scalars.node("index", "int64", (), access))

    def cast(self, x: Lazy, dtype: Any) -> Lazy:
        name = self._name(dtype)
        if x.dtype in FLOATS and name in ("uint32", "uint64"):
            raise Unfusable(f"NumPy has its own way to make {name} of a negative float")
        if x.dtype == "bfloat16" and "int" in name:
            raise Unfusable(
                "ml_dtypes has its own way with what an integer cannot hold"
            )
        return self.map(lambda each: scalars.cast(each, name), x)

    def where(self, condition: Lazy, x: Any, y: Any) -> Lazy:
        if not isinstance(condition, Lazy) or condition.dtype != "bool":
            raise KernelError(f"the condition must be a bool tensor, not {condition!r}")
        return self.map(scalars.select, condition, *self._alike((x, y)))

    def apply(self, op: str, *operands: Any) -> Lazy:
        alike = self._alike(operands)
        dtype = alike[0].dtype
        if op in (_FOR_BITS if dtype in FLOATS else _FOR_FLOATS):
            raise KernelError(f"{op} does not take {dtype}; cast() it")
        return self.map(partial(scalars.apply, op), *alike)

    def _name(self, dtype: Any) -> str:
        name = name_of(as_dtype(dtype))
        if name not in self.dtypes:
            raise Unfusable(f"this target's kernels have no {name}")
        return name

    def _alike(self, operands: Sequence[Any]) -> list[Lazy]:
        dtypes = {each.dtype for each in operands if isinstance(each, Lazy)}
        if len(dtypes) != 1:
            raise KernelError(f"{list(operands)} must have one dtype; use cast()")
        [dtype] = dtypes
        if dtype not in FLOATS and float in map(type, operands):
            raise KernelError(f"a float cannot be combined with {dtype}; use cast()")
        return [x if isinstance(x, Lazy) else self.full((), x, dtype) for x in operands]

    def map(self, function: Callable[..., Expr], *operands: Lazy) -> Lazy:
        """Apply a function of scalar expressions at each position."""
        shape = operands[0].shape
        if any(each.shape != shape for each in operands):
            shape = np.broadcast_shapes(*[each.shape for each in operands])
        spread = [self.broadcast(each, shape) for each in operands]
        axis = next((x.axis for x in spread if x.axis is not None), None)
        if axis is None:
            return self.lazy(shape, function(*[x.parts[0][1] for x in spread]))
        spread = [x if x.axis in (None, axis) else self.stored(x) for x in spread]
        ends = [itertools.accumulate(size for size, _ in x.parts) for x in spread]
        cuts = sorted({0, *itertools.chain(*ends)})
        if len(cuts) > MOST_PARTS + 1:
            return self.map(function, *map(self.whole, spread))
        parts = [
            (b - a, function(*[self.slice(x, axis, a, b - a).roots[0] for x in spread]))
            for a, b in itertools.pairwise(cuts)
        ]
        return Lazy(self, shape, tuple(parts), axis)

    def _viewed(
        self, x: Lazy, shape: Ints, axis: int | None, move: Callable[[Access], Access]
    ) -> Lazy:
        parts = tuple([(size, moved(expr, move)) for size, expr in x.parts])
        return Lazy(self, shape, parts, axis)

    def broadcast(self, x: Lazy, shape: Iterable[int]) -> Lazy:
        shape = tuple(shape)
        if shape == x.shape:
            return x
        if np.broadcast_shapes(x.shape, shape) != shape:
            raise KernelError(f"{x} cannot be broadcast to {list(shape)}")
        if math.prod(shape) > math.prod(x.shape) and is_costly(x):
            x = self.stored(x)
        added = (0,) * (len(shape) - x.ndim)
        axis = None if x.axis is None else x.axis + len(added)
        return self._viewed(
            x, shape, axis, lambda a: a._replace(strides=added + a.strides)
        )

    def transpose(self, x: Lazy, perm: Sequence[int]) -> Lazy:
        if sorted(perm) != list(range(x.ndim)):
            raise KernelError(f"{list(perm)} is no permutation of the axes of {x}")
        shape = tuple([x.shape[axis] for axis in perm])
        axis = None if x.axis is None else list(perm).index(x.axis)
        return self._viewed(x, shape, axis, lambda access: access.permuted(perm))

    def slice(self, x: Lazy, axis: int, start: int, count: int, step: int = 1) -> Lazy:
        """`count` positions along an axis, `step` apart."""
        axis = range(x.ndim)[axis]
        ends = start, start + (count - 1) * step
        if count < 1 or not all(0 <= end < x.shape[axis] for end in ends):
            raise KernelError(f"the slice is empty, or outside axis {axis} of {x}")
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        if axis == x.axis and step != 1:
            x = self.stored(x)
        if axis != x.axis:
            move = partial(
                Access.sliced, axis=axis, start=start, count=count, step=step
            )
            return self._viewed(x, shape, x.axis, move)
        parts = []
        for size, expr in x.parts:
            low, high = max(start, 0), min(start + count, size)
            if low < high:
                move = partial(Access.sliced, axis=axis, start=low, count=high - low)
                parts.append((high - low, moved(expr, move)))
            start -= size
        return Lazy(self, shape, tuple(parts), axis)

    def reshape(self, x: Lazy, shape: Iterable[int]) -> Lazy:
        shape = tuple(shape)
        if math.prod(shape) != math.prod(x.shape) or min(shape, default=1) < 1:
            raise KernelError(f"{x} cannot take the shape {list(shape)}")
        result = Lazy(self, shape, x.parts)
        if x.axis is not None:
            place = math.prod(x.shape[: x.axis]), x.shape[x.axis]
            places = [(math.prod(shape[:at]), size) for at, size in enumerate(shape)]
            if place not in places:
                return self.reshape(self.stored(x, is_dense=True), shape)
            result.axis = places.index(place)
        parts = []
        for size, expr in x.parts:
            old, new = x.part_shape(size), result.part_shape(size)
            if not all(leaf.value.reshaped(old, new) for leaf in leaves([expr])):
                return self.reshape(self.stored(x, is_dense=True), shape)
            parts.append(
                (size, moved(expr, partial(Access.reshaped, old=old, new=new)))
            )
        return Lazy(self, shape, tuple(parts), result.axis)

    def concat(self, tensors: Sequence[Lazy], axis: int) -> Lazy:
        tensors = self._alike(tensors)
        first, axis = tensors[0].shape, range(tensors[0].ndim)[axis]
        if len({x.shape[:axis] + x.shape[axis + 1 :] for x in tensors}) > 1:
            raise KernelError(f"{tensors} cannot be joined along axis {axis}")
        parts: list[tuple[int, Expr]] = []
        for x in tensors:
            is_along = x.axis == axis
            parts += x.parts if is_along else [(x.shape[axis], self.whole(x).roots[0])]
        if len(parts) > 4 * MOST_PARTS:
            raise Unfusable(f"it joins {len(parts)} parts")
        shape = (*first[:axis], sum(size for size, _ in parts), *first[axis + 1 :])
        joined = Lazy(self, shape, tuple(parts), axis)
        return joined if len(parts) <= MOST_PARTS else self.whole(joined)

    def reduce(self, kind: str, x: Lazy, axis: Any, keepdim: bool = False) -> Lazy:
        """Half types are reduced in `float32`."""
        if x.dtype in HALVES:
            wide = self.reduce(kind, self.cast(x, "float32"), axis, keepdim)
            return self.cast(wide, x.dtype)
        given = {range(x.ndim)[at] for at in np.atleast_1d(axis) if x.ndim}
        axes = tuple([at for at in sorted(given) if x.shape[at] != 1])
        if axes:
            [expr] = self.whole(x).roots
            access = self.stores.reduce(kind, x.shape, expr, axes, self.is_spread)
            kept = tuple([1 if at in axes else n for at, n in enumerate(x.shape)])
            x = self.lazy(kept, load(access))
        shape = [size for at, size in enumerate(x.shape) if keepdim or at not in given]
        return self.reshape(x, shape)

    def whole(self, x: Lazy) -> Lazy:
        """`x` in one part."""
        return x if x.axis is None else self.stored(x)

    def stored(self, x: Lazy, is_dense: bool = False) -> Lazy:
        """`x` in memory; with `is_dense`, in row-major order without gaps."""
        key = x.shape, x.axis, x.parts
        dense = Buffer(x.shape, x.dtype).whole().strides
        access = x.access or self.stores.known.get(key)
        if access is None or (is_dense and access.strides != dense):
            source = x if access is None else self.lazy(x.shape, load(access))
            access = self.stores.known[key] = self.copied(source, is_dense).whole()
        return self.lazy(x.shape, load(access))

    def copied(self, x: Lazy, is_dense: bool = False) -> Buffer:
        """New memory that holds `x`."""
        is_free = not is_dense and x.axis is None
        order = memory_order(x.shape, x.roots) if is_free else None
        buffer, start = self.stores.buffer(x.shape, x.dtype, order), 0
        for size, expr in x.parts:
            target = buffer.whole()
            if x.axis is not None:
                target, start = target.sliced(x.axis, start, size), start + size
            self.stores.write(target, x.part_shape(size), expr)
        return buffer


def is_costly(x: Lazy) -> bool:
    """Whether computing `x` again costs more than reading it back."""
    nodes = scalars.walk(x.roots)
    varies = any(type(e.value) is Access and any(e.value.strides) for e in nodes)
    return varies and (len(nodes) > 30 or any(e.op in COSTLY for e in nodes))
