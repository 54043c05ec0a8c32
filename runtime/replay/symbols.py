"""What a launcher gets in place of arrays while it is recorded.

A symbol computes as its array would, and notes how. It never gives the array away, so
whatever it does not know ends the recording, and no value can pass for a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, partialmethod
from typing import Any, Final, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opwright.runtime.replay import calls, indexing, loops
from opwright.runtime.replay.loops import Unrecordable
from opwright.runtime.replay.recording import Recording, Region, region_of

_FACTS: Final = "dtype flags itemsize nbytes ndim shape size strides".split()
_VIEWS: Final = "diagonal squeeze swapaxes transpose view".split()
# Functions of NumPy that only call the method of the same name.
_METHODS: Final = {np.all, np.any, np.cumprod, np.cumsum, np.max, np.min, np.prod}
_METHODS.update([np.ravel, np.repeat, np.reshape, np.squeeze, np.sum, np.swapaxes])
_METHODS.add(np.take)


class Symbol(NDArrayOperatorsMixin):
    __slots__ = ("recording", "region")

    def __init__(self, recording: Recording, region: Region) -> None:
        self.recording, self.region = recording, region

    def _recorded(self, record: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call `record` with regions for symbols, and give symbols for its regions."""
        if set(np.geterr().values()) != {"ignore"}:
            raise Unrecordable("a call whose floating-point errors count")
        named = {name: _regions(value) for name, value in kwargs.items()}
        try:
            result = record(self.recording, *_regions(args), **named)
        except Exception as error:  # it may depend on values, so no kernel may catch it
            raise Unrecordable(error) from error
        return _replaced(result, Region, partial(Symbol, self.recording))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray  # for `isinstance`

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrecordable("a read of values into Python")

    __complex__ = __float__ = __index__ = __int__ = __repr__ = __array__

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        if method not in calls.OF_UFUNCS:
            raise Unrecordable(f"{ufunc.__name__}.{method}")
        return self._recorded(calls.OF_UFUNCS[method], ufunc, *inputs, **options)

    def __array_function__(
        self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if function in calls.FUNCTIONS:
            return self._recorded(calls.FUNCTIONS[function], function, *args, **kwargs)
        if function not in _METHODS:
            raise Unrecordable(function.__name__)
        first = Symbol(self.recording, region_of(_regions(args[0])))
        return getattr(first, function.__name__)(*args[1:], **kwargs)

    def __getattr__(self, name: str) -> Any:
        array = self.region.array
        if name in _FACTS or (name == "imag" and array.dtype.kind != "c"):
            return getattr(array, name)
        if name == "base":  # only whether there is one
            return None if array.base is None else object()
        if name in ("T", "mT", "real", "imag"):
            return self._recorded(calls.viewed, getattr, self, name)
        if name in _VIEWS:
            return partial(
                self._recorded, calls.viewed, getattr(np.ndarray, name), self
            )
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise Unrecordable(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("real", "imag"):
            getattr(self, name)[...] = value
        else:
            object.__setattr__(self, name, value)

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

    def __getitem__(self, key: Any) -> Any:
        return self._recorded(indexing.read, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._recorded(indexing.write, self, key, value)

    def __pow__(self, exponent: Any, **out: Any) -> Any:
        is_symbol = type(exponent) is Symbol
        if is_symbol and exponent.ndim:
            return np.power(self, exponent, **out)
        if is_symbol or self.dtype.kind == "b" or not self.ndim:
            raise Unrecordable("a power that NumPy computes in a way of its own")
        ufunc = self.region.array.view(_Spy) ** exponent  # `square` for 2, and so on
        is_unary = ufunc.nin == 1 and self.dtype.kind in "fc"
        return ufunc(self, **out) if is_unary else np.power(self, exponent, **out)

    def __ipow__(self, exponent: Any) -> Any:  # type: ignore[misc]
        return self.__pow__(exponent, out=self)

    def reshape(self, *shape: Any) -> Any:
        return self._recorded(calls.copied, np.ndarray.reshape, self, *shape)

    def ravel(self) -> Any:
        return self._recorded(calls.copied, np.ndarray.ravel, self)

    def flatten(self) -> Any:
        return self._recorded(calls.copied, np.ndarray.flatten, self)

    def copy(self, order: Any = "C") -> Any:
        return self._recorded(calls.copied, np.ndarray.copy, self, order)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._recorded(calls.copied, np.ndarray.astype, self, *args, **kwargs)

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

    def argsort(self, axis: int, kind: str) -> Any:
        return self._recorded(calls.argsort, self, axis, kind)

    def _found(self, name: str, axis: int | None = None, keepdims: bool = False) -> Any:
        if axis is not None:
            return self._recorded(calls.find, name, self, axis, keepdims)
        found = self.ravel()._found(name, 0, keepdims)
        return found.reshape([1] * self.ndim) if keepdims else found

    argmax = partialmethod(_found, "argmax")
    argmin = partialmethod(_found, "argmin")

    def take(self, indices: Any, axis: int | None = None) -> Any:
        if axis is None:
            return self.ravel().take(indices, 0)
        return self._recorded(indexing.take, self, indices, axis)

    def repeat(self, repeats: Any, axis: int | None = None) -> Any:
        size = self.size if axis is None else self.shape[axis]
        return self.take(np.arange(size).repeat(repeats), axis)


class _Spy(np.ndarray[Any, Any]):
    """Its operators give the ufunc that they would call."""

    def __array_ufunc__(self, ufunc: np.ufunc, *_: Any, **__: Any) -> Any:
        return ufunc


def _regions(value: Any) -> Any:
    return _replaced(value, Symbol, lambda symbol: symbol.region)


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_replaced(each, kind, replace) for each in value])
    return replace(value) if type(value) is kind else value
