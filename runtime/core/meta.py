"""What is known about a tensor without its data."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NoReturn, TypeAlias
from weakref import ref

from opwright.runtime.core.dtypes import DType, DTypeLike, as_dtype, is_inexact, name_of
from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.sizes import (
    Dim,
    Size,
    is_asked_by_user,
    named,
    refuse_lookup,
    surely,
)

Shape: TypeAlias = "tuple[Dim, ...]"

_RECENT = 4096
# A `WeakValueDictionary` would double the cost of a new meta, so this is swept instead.
_interned: dict[Any, ref[TensorMeta]] = {}
_swept_at = 2 * _RECENT
_interning = threading.Lock()


class _Fields:
    """A meta while it is filled in, before it becomes immutable."""

    __slots__ = (
        "__weakref__",
        "device",
        "dtype",
        "dtype_and_device",
        "inexact",
        "ndim",
        "shape",
        "symbolic",
    )

    shape: Shape
    dtype: DType
    device: str
    dtype_and_device: str  # one key for both, which hashes quickly
    ndim: int
    inexact: bool  # floating or complex
    symbolic: bool  # some size is a name


class TensorMeta(_Fields):
    """The shape, dtype and device of a tensor. A size may be a name: `"batch"`.

    Equal metas are one object, so dispatch hashes and compares them by identity.
    """

    __slots__ = ()

    def __new__(
        cls, shape: Iterable[Dim], dtype: DTypeLike = "float32", device: str = "cpu"
    ) -> TensorMeta:
        return meta_of(_sizes(shape), as_dtype(dtype), device)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return math.prod(self.shape)

    def replace(
        self, shape: Iterable[Dim] | None = None, dtype: DTypeLike | None = None
    ) -> TensorMeta:
        return meta_of(
            self.shape if shape is None else _sizes(shape),
            self.dtype if dtype is None else as_dtype(dtype),
            self.device,
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a TensorMeta is immutable; use replace()")

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorMeta, (self.shape, self.dtype.name, self.device)

    def __str__(self) -> str:
        where = "" if self.device == "cpu" else f"@{self.device}"
        return f"{name_of(self.dtype)}[{', '.join(map(str, self.shape))}]{where}"

    def __repr__(self) -> str:
        shape = tuple(str(n) if isinstance(n, Size) else n for n in self.shape)
        where = "" if self.device == "cpu" else f", {self.device!r}"
        return f"TensorMeta({shape}, {self.dtype.name!r}{where})"


class _Symbolic(TensorMeta):
    """To the user's code it compares and hashes as its sizes do, not by their names."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        # From Python 3.14 a tuple keeps its hash, so a named size could not refuse one.
        return (*_shape_of(self),)

    def __hash__(self) -> int:
        if is_asked_by_user():
            refuse_lookup(next(n for n in self.shape if isinstance(n, Size)))
        return id(self) >> 4

    def __eq__(self, other: Any) -> bool:
        if self is other or not (isinstance(other, TensorMeta) and is_asked_by_user()):
            return self is other
        if (self.dtype_and_device, self.ndim) != (other.dtype_and_device, other.ndim):
            return False
        pairs = list(zip(self.shape, other.shape, strict=True))
        return not any([surely(m != n) for m, n in pairs]) and self.shape == other.shape


_shape_of = vars(_Fields)["shape"].__get__


# The cache keeps recent metas alive, and is quicker to ask than the weak table.
@lru_cache(maxsize=_RECENT)
def meta_of(shape: Shape, dtype: DType, device: str) -> TensorMeta:
    """`TensorMeta`, for parts that are already in canonical form."""
    draft: Any = _Fields()
    draft.shape, draft.dtype, draft.device = shape, dtype, device
    draft.dtype_and_device, draft.inexact = _facts(dtype, device)
    draft.ndim, draft.symbolic = len(shape), Size in map(type, shape)
    draft.__class__ = _Symbolic if draft.symbolic else TensorMeta
    key = shape, draft.dtype_and_device
    with _interning:
        known = _interned.get(key)
        meta: TensorMeta = (known and known()) or draft
        _interned[key] = ref(meta)
        if len(_interned) > _swept_at:
            _sweep()
    return meta


def _sweep() -> None:
    global _interned, _swept_at
    _interned = {key: meta for key, meta in _interned.items() if meta()}
    _swept_at = 2 * (len(_interned) + _RECENT)


@cache
def _facts(dtype: DType, device: str) -> tuple[str, bool]:
    return f"{name_of(dtype)}@{device}", is_inexact(dtype)


def _sizes(shape: Iterable[Dim]) -> Shape:
    if type(shape) is tuple:
        for size in shape:
            if type(size) is not int or size < 0:
                break
        else:
            return shape
    try:
        if not isinstance(shape, str):
            return tuple([_size(size) for size in shape])
    except TypeError:
        pass
    raise ShapeError(f"a shape is a sequence of integers and names, not {shape!r}")


def _size(size: Dim) -> Dim:
    if isinstance(size, Size):
        return size
    if isinstance(size, str):
        if not size.isidentifier():
            raise ShapeError(f"{size!r} cannot name a size; use an identifier")
        return named(size)
    if size < 0:
        raise ShapeError(f"a size cannot be negative, but one is {size}")
    return operator.index(size)
