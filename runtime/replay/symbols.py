"""What a launcher gets in place of arrays while it is recorded.

A symbol computes as its array would, and notes how. It never gives the array away, so
whatever it does not know ends the recording, and no value can pass for a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partialmethod
from typing import Any, Final

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opwright.runtime.core.backends import Array
from opwright.runtime.replay import indexing, loops, ufuncs
from opwright.runtime.replay.loops import Unrecordable
from opwright.runtime.replay.recording import (
    Recording,
    Region,
    axes_of,
    constant,
    fresh,
    merged,
)

_FACTS: Final = "base dtype flags itemsize nbytes ndim shape size strides".split()
_VIEWS: Final = "diagonal squeeze swapaxes transpose view".split()
_MOST_SORTED: Final = 32  # elements, which are compared in pairs
# What `**` calls for these exponents.
_POWERS: Final = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}


class Symbol(NDArrayOperatorsMixin):
    __slots__ = ("recording", "region")

    def __init__(self, recording: Recording, region: Region) -> None:
        self.recording, self.region = recording, region

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray  # for `isinstance`

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise Unrecordable("a conversion to an array")

    def __getattr__(self, name: str) -> Any:
        if name in _FACTS:
            return getattr(self.region.array, name)
        if name in ("T", "mT", "real"):
            return self._viewed(getattr(self.region.array, name))
        if name == "imag":
            imag = self.region.array.imag
            return self._viewed(imag) if self.dtype.kind == "c" else imag
        if name in _VIEWS:
            method = getattr(self.region.array, name)
            return lambda *args, **kwargs: self._viewed(method(*args, **kwargs))
        raise AttributeError(name)

    def __len__(self) -> int:
        return len(self.region.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        """The replay holds only while the answer stays the same."""
        truth = bool(self.region.array)
        test = self.recording.cast(self.region, np.dtype(bool))
        self.recording.each(loops.expecting(truth), test)
        return truth

    def _viewed(self, array: Array) -> Symbol:
        return Symbol(self.recording, self.region.view(array))

    def _made(self, array: Array) -> Symbol:
        return Symbol(self.recording, fresh(array))

    def _copied(self, array: Array) -> Symbol:
        """For an array with the elements of this one, in row-major order."""
        if np.may_share_memory(array, self.region.array):
            return self._viewed(array)
        result = self._made(array)
        target = result.region.view(array.reshape(self.shape, copy=False))
        self.recording.store(self.region, target)
        return result

    def reshape(self, *shape: Any) -> Symbol:
        return self._copied(self.region.array.reshape(*shape))

    def ravel(self) -> Symbol:
        return self._copied(self.region.array.ravel())

    def flatten(self) -> Symbol:
        return self._copied(self.region.array.flatten())

    def copy(self, order: Any = "C") -> Symbol:
        return self._copied(self.region.array.copy(order))

    def astype(self, *args: Any, **kwargs: Any) -> Symbol:
        return self._copied(self.region.array.astype(*args, **kwargs))

    def setflags(self, write: bool) -> None:
        self.region.array.setflags(write)

    def _reduced(
        self,
        ufunc: np.ufunc,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Any:
        return ufunc.reduce(self, axis, dtype, out, keepdims=keepdims)

    def _extreme(
        self,
        ufunc: np.ufunc,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Any:
        return ufunc.reduce(self, axis, None, out, keepdims=keepdims)

    sum = partialmethod(_reduced, np.add)
    prod = partialmethod(_reduced, np.multiply)
    max = partialmethod(_extreme, np.maximum)
    min = partialmethod(_extreme, np.minimum)
    any = partialmethod(_extreme, np.logical_or)
    all = partialmethod(_extreme, np.logical_and)

    def cumsum(self, axis: int, dtype: Any = None, out: Any = None) -> Any:
        return np.add.accumulate(self, axis, dtype, out)

    def cumprod(self, axis: int, dtype: Any = None, out: Any = None) -> Any:
        return np.multiply.accumulate(self, axis, dtype, out)

    def argsort(self, axis: int, kind: str) -> Symbol:
        if kind != "stable" or self.shape[axis] > _MOST_SORTED:
            raise Unrecordable("a sort that is long, or not stable")
        result = self._made(self.region.array.argsort(axis, kind))
        lines = [each.swapaxes(axis, -1).region for each in (self, result)]
        firsts = [each.view(each.array[..., 0]) for each in lines]
        core = (self.shape[axis],), tuple([each.array.strides[-1] for each in lines])
        axes = merged(axes_of(firsts[0].array.shape, firsts))
        self.recording.along(loops.ordering(self.dtype), axes, firsts, core)
        return result

    def __pow__(self, exponent: Any) -> Any:
        if not self.ndim and not np.ndim(exponent):
            raise Unrecordable("NumPy's scalars have a power of their own")
        is_plain = type(exponent) in (int, float) and self.dtype.kind in "fc"
        special = _POWERS.get(exponent) if is_plain else None
        return special(self) if special else np.power(self, exponent)

    def __getitem__(self, key: Any) -> Symbol:
        parts = _parts(key)
        if not any([type(part) is Region for part in parts]):
            ending = () if any([part is ... for part in parts]) else (...,)
            view = self._viewed(self.region.array[(*parts, *ending)])
            # One element is a scalar, which no later write can change.
            return view.copy() if ending and not view.ndim else view
        return self._gathered(parts, self.region.array[_arrays(parts)])

    def take(self, indices: Any, axis: int | None = None) -> Symbol:
        if axis is None:
            return self.ravel().take(indices, 0)
        index = region_of(indices)
        result = self.region.array.take(index.array, axis)
        return self._gathered((*[slice(None)] * (axis % self.ndim), index), result)

    def repeat(self, repeats: Any, axis: int | None = None) -> Symbol:
        size = self.size if axis is None else self.shape[axis]
        return self.take(np.arange(size).repeat(repeats), axis)

    def _gathered(self, key: Sequence[Any], array: Array) -> Symbol:
        result, loop = self._made(array), loops.gathering(self.dtype)
        indexing.visit(self.recording, loop, self.region, key, result.region)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = _parts(key)
        source, target = region_of(value, self.dtype), _writable(self)
        if any([type(part) is Region for part in parts]):
            self._scatter(loops.scattering(self.dtype), parts, source)
        else:
            ending = () if any([part is ... for part in parts]) else (...,)
            self.recording.store(source, target.view(target.array[(*parts, *ending)]))
        target.array[_arrays(parts)] = source.array

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("real", "imag"):
            getattr(self, name)[...] = value
        else:
            object.__setattr__(self, name, value)

    def _scatter(self, loop: loops.Loop, key: Sequence[Any], values: Region) -> None:
        given = [values, *[part for part in key if type(part) is Region]]
        if any([each.block is self.region.block for each in given]):
            raise Unrecordable("a write at indices that reads the same memory")
        values = self.recording.cast(values, self.dtype)
        indexing.visit(self.recording, loop, _writable(self), key, values)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return _METHODS[method](self.recording, ufunc, *inputs, **options)

    def __array_function__(
        self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        return _FUNCTIONS[function](self.recording, function, *args, **kwargs)


def region_of(value: Any, dtype: Any = None) -> Region:
    """A Python number takes `dtype`."""
    if type(value) is Symbol:
        return value.region
    return constant(value, dtype if type(value) in (int, float, complex) else None)


def _regions(values: Sequence[Any]) -> list[Region]:
    """Operands that are combined, so that Python's numbers take the others' dtype."""
    dtype = np.result_type(*[getattr(value, "dtype", value) for value in values])
    return [region_of(value, dtype) for value in values]


def _writable(value: Any) -> Region:
    if type(value) is not Symbol or value.region.block.is_given:
        raise Unrecordable("a write to an argument, or to memory that may be kept")
    return value.region


def _parts(key: Any) -> tuple[Any, ...]:
    """A key, with a region for each array."""
    parts = key if type(key) is tuple else (key,)
    return tuple(
        [
            region_of(p) if isinstance(p, np.ndarray | list | tuple | bool) else p
            for p in parts
        ]
    )


def _arrays(parts: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([part.array if type(part) is Region else part for part in parts])


def _call(
    recording: Recording, ufunc: np.ufunc, *values: Any, out: Any = (), **types: Any
) -> Any:
    if not types.keys() <= {"dtype", "signature", "order"}:
        raise Unrecordable(f"{ufunc.__name__} with {types}")
    inputs, targets = _regions(values), list(map(_writable, out))
    arrays = [each.array for each in inputs]
    made = ufunc(*arrays, **({"out": _arrays(targets)} if out else {}), **types)
    targets = targets or list(map(fresh, made if ufunc.nout > 1 else [made]))
    given = (*[array.dtype for array in arrays], *[None] * ufunc.nout)
    wanted = (*[None] * ufunc.nin, *[types.get("dtype")] * ufunc.nout)
    dtypes = ufunc.resolve_dtypes(given, signature=types.get("signature", wanted))
    if dtypes[ufunc.nin :] != tuple([each.array.dtype for each in targets]):
        raise Unrecordable("a result that is cast as it is stored")
    inputs = list(map(recording.cast, inputs, dtypes))
    if ufunc.signature:
        if any([a.block is b.block for a in inputs for b in targets]):
            raise Unrecordable(f"{ufunc.__name__} in place")
        ufuncs.generalized(recording, ufunc, dtypes, inputs + targets)
    else:
        [target] = targets
        ufuncs.elementwise(recording, ufunc, dtypes, inputs, target)
    results = out or tuple([Symbol(recording, each) for each in targets])
    return results if ufunc.nout > 1 else results[0]


def _reduce(
    recording: Recording,
    ufunc: np.ufunc,
    x: Symbol,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
) -> Symbol:
    result = x._made(ufunc.reduce(x.region.array, axis, dtype, keepdims=keepdims))
    ufuncs.reduce(recording, ufunc, x.region, axis, result.region)
    return result


def _accumulate(
    recording: Recording,
    ufunc: np.ufunc,
    x: Symbol,
    axis: int = 0,
    dtype: Any = None,
    out: Any = (),
) -> Any:
    result = x._made(ufunc.accumulate(x.region.array, axis, dtype))
    ufuncs.accumulate(recording, ufunc, x.region, axis, result.region)
    for target in out:
        target[...], result = result, target
    return result


def _at(recording: Recording, ufunc: np.ufunc, x: Symbol, key: Any, value: Any) -> None:
    parts, values = _parts(key), region_of(value, x.dtype)
    if ufunc is not np.add or values.array.dtype != _writable(x).array.dtype:
        raise Unrecordable(f"{ufunc.__name__}.at")
    x._scatter(loops.adding_at(x.dtype), parts, values)
    ufunc.at(x.region.array, _arrays(parts), values.array)


def _where(recording: Recording, where: Any, condition: Any, x: Any, y: Any) -> Symbol:
    mask, choices = region_of(condition), _regions([x, y])
    out = fresh(where(*_arrays([mask, *choices])))
    choices = [recording.cast(each, out.array.dtype) for each in choices]
    mask = recording.cast(mask, np.dtype(bool))
    recording.each(loops.choosing(out.array.dtype), mask, *choices, out)
    return Symbol(recording, out)


def _concatenate(recording: Recording, join: Any, values: Any, axis: int = 0) -> Symbol:
    parts = list(map(region_of, values))
    out = fresh(join(_arrays(parts), axis))
    ends = np.cumsum([part.array.shape[axis] for part in parts])
    for part, place in zip(parts, np.split(out.array, ends[:-1], axis), strict=True):
        recording.store(part, out.view(place))
    return Symbol(recording, out)


def _copy_to(
    recording: Recording, _: Any, x: Any, value: Any, where: Any = None
) -> None:
    x[...] = value if where is None else np.where(where, value, x)


def _view(recording: Recording, view: Any, x: Symbol, *args: Any) -> Symbol:
    return x._viewed(view(x.region.array, *args))


def _like(recording: Recording, make: Any, x: Symbol, *args: Any, **kwargs: Any) -> Any:
    result = x._made(make(x.region.array, *args, **kwargs))
    if make is not np.empty_like:
        recording.store(constant(result.region.array), result.region)
    return result


def _fact(recording: Recording, ask: Any, *values: Any) -> Any:
    return ask(*[v.region.array if type(v) is Symbol else v for v in values])


def _method(
    recording: Recording, function: Any, x: Any, *args: Any, **kwargs: Any
) -> Any:
    symbol = Symbol(recording, region_of(x))
    return getattr(symbol, function.__name__)(*args, **kwargs)


_METHODS: Final[dict[str, Callable[..., Any]]] = {
    "__call__": _call,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}
_FUNCTIONS: Final[dict[Any, Callable[..., Any]]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.copyto: _copy_to,
    **dict.fromkeys([np.broadcast_to, np.expand_dims, np.flip, np.moveaxis], _view),
    **dict.fromkeys([np.empty_like, np.zeros_like, np.ones_like, np.full_like], _like),
    **dict.fromkeys([np.may_share_memory, np.ndim, np.shape], _fact),
    **dict.fromkeys(
        [np.all, np.any, np.cumprod, np.cumsum, np.max, np.min, np.prod, np.ravel]
        + [np.repeat, np.reshape, np.squeeze, np.sum, np.swapaxes, np.take],
        _method,
    ),
}
