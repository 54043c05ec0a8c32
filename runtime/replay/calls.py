"""NumPy's functions on regions: each computes as NumPy does, and records how."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType
from opwright.runtime.replay import indexing, loops, ufuncs
from opwright.runtime.replay.loops import Unrecordable
from opwright.runtime.replay.recording import (
    Recording,
    Region,
    arrays_of,
    axes_of,
    fresh,
    is_number,
    merged,
    region_of,
    writable,
)

_MOST_SORTED: Final = 32  # elements, which are compared in pairs


def viewed(
    recording: Recording, view: Any, x: Region, /, *args: Any, **kwargs: Any
) -> Region:
    return x.view(view(x.array, *args, **kwargs))


def copied(
    recording: Recording, copy: Any, x: Region, /, *args: Any, **kwargs: Any
) -> Region:
    """For a function that keeps the elements in row-major order. It may give a view."""
    array = copy(x.array, *args, **kwargs)
    if np.may_share_memory(array, x.array):
        return x.view(array)
    result = fresh(array)
    recording.store(x, result.view(array.reshape(x.array.shape, copy=False)))
    return result


def argsort(recording: Recording, x: Region, axis: int, kind: str) -> Region:
    if kind != "stable" or x.array.shape[axis] > _MOST_SORTED:
        raise Unrecordable("a sort that is long, or not stable")
    result = fresh(x.array.argsort(axis, kind))
    _by_lines(recording, loops.ordering(x.array.dtype), x, result, axis)
    return result


def find(
    recording: Recording, name: str, x: Region, axis: int, keepdims: bool
) -> Region:
    """`argmax` or `argmin`."""
    result = fresh(getattr(x.array, name)(axis, keepdims=keepdims))
    kept = result if keepdims else result.view(np.expand_dims(result.array, axis))
    _by_lines(recording, loops.finding(x.array.dtype, name == "argmax"), x, kept, axis)
    return result


def _by_lines(
    recording: Recording, loop: loops.Loop, x: Region, out: Region, axis: int
) -> None:
    lines = [each.array.swapaxes(axis, -1) for each in (x, out)]
    firsts = [x.view(lines[0][..., 0]), out.view(lines[1][..., 0])]
    core = (x.array.shape[axis],), tuple([each.strides[-1] for each in lines])
    recording.along(loop, merged(axes_of(firsts[0].array.shape, firsts)), firsts, core)


def _call(
    recording: Recording, ufunc: np.ufunc, *values: Any, out: Any = (), **types: Any
) -> Any:
    if not types.keys() <= {"dtype", "signature", "order"}:
        raise Unrecordable(f"{ufunc.__name__} with {types}")
    if len(out) > 1:
        raise Unrecordable("several results in given arrays")
    operands = [each if is_number(each) else region_of(each) for each in values]
    targets = list(map(writable, out))
    given = {"out": arrays_of(targets)} if out else {}
    made = ufunc(*arrays_of(operands), **given, **types)
    targets = targets or list(map(fresh, made if ufunc.nout > 1 else [made]))
    dtypes = _loop_dtypes(ufunc, operands, types)
    if dtypes[ufunc.nin :] != tuple([each.array.dtype for each in targets]):
        raise Unrecordable("a result that is cast as it is stored")
    inputs = list(map(region_of, operands, dtypes))
    if ufunc.signature:
        ufuncs.generalized(recording, ufunc, dtypes, inputs, targets)
    else:
        ufuncs.elementwise(recording, ufunc, dtypes, inputs, targets)
    return tuple(targets) if ufunc.nout > 1 else targets[0]


def _loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Any], types: dict[str, Any]
) -> tuple[DType, ...]:
    given: Any = [getattr(each, "dtype", type(each)) for each in arrays_of(operands)]
    wanted = (*[None] * ufunc.nin, *[types.get("dtype")] * ufunc.nout)
    signature = types.get("signature", wanted)
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
    # Integers are compared with a Python `int` as an object. Ours must fit their dtype.
    common = np.result_type(*arrays_of(operands))
    return tuple([common if each.kind == "O" else each for each in dtypes])


def _reduce(
    recording: Recording,
    ufunc: np.ufunc,
    x: Region,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
) -> Region:
    result = fresh(ufunc.reduce(x.array, axis, dtype, keepdims=keepdims))
    ufuncs.reduce(recording, ufunc, x, axis, result)
    return result


def _accumulate(
    recording: Recording,
    ufunc: np.ufunc,
    x: Region,
    axis: int = 0,
    dtype: Any = None,
    out: Sequence[Region] = (),
) -> Region:
    result = fresh(ufunc.accumulate(x.array, axis, dtype))
    ufuncs.accumulate(recording, ufunc, x, axis, result)
    if not out:
        return result
    if out[0].array.dtype != result.array.dtype:
        raise Unrecordable("a scan in the dtype of its `out`")
    indexing.write(recording, out[0], ..., result)
    return out[0]


def _where(recording: Recording, where: Any, condition: Any, x: Any, y: Any) -> Region:
    mask = recording.cast(region_of(condition), np.dtype(bool))
    out = fresh(where(*arrays_of([condition, x, y])))
    dtype = out.array.dtype
    zero = np.zeros((), dtype)  # so that `where` itself converts a Python number
    choices = [where(True, v, zero) if is_number(v) else v for v in (x, y)]
    choices = [recording.cast(region_of(each), dtype) for each in choices]
    recording.each(loops.choosing(dtype), mask, *choices, out)
    return out


def _concatenate(recording: Recording, join: Any, values: Any, axis: int = 0) -> Region:
    if type(values) is Region:
        raise Unrecordable("a concatenation of the rows of one array")
    parts = list(map(region_of, values))
    out = fresh(join(arrays_of(parts), axis))
    ends = np.cumsum([part.array.shape[axis] for part in parts])
    for part, place in zip(parts, np.split(out.array, ends[:-1], axis), strict=True):
        recording.store(part, out.view(place))
    return out


def _copy_to(
    recording: Recording, _: Any, x: Region, value: Any, *, where: Any = None
) -> None:
    if where is not None:
        value = recording.cast(region_of(value, x.array.dtype), x.array.dtype)
        value = _where(recording, np.where, where, value, x)
    indexing.write(recording, x, ..., value)


def _like(
    recording: Recording, make: Any, x: Region, *args: Any, **kwargs: Any
) -> Region:
    result = fresh(make(x.array, *args, **kwargs))
    if make is not np.empty_like:
        recording.store(region_of(result.array), result)
    return result


def _fact(recording: Recording, ask: Callable[..., Any], *values: Array) -> Any:
    return ask(*arrays_of(values))


# Each takes the recording, the ufunc or function, and its arguments.
OF_UFUNCS: Final[dict[str, Callable[..., Any]]] = {
    "__call__": _call,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": indexing.add_at,
}
FUNCTIONS: Final[dict[Any, Callable[..., Any]]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.copyto: _copy_to,
    **dict.fromkeys([np.broadcast_to, np.expand_dims, np.flip, np.moveaxis], viewed),
    **dict.fromkeys([np.empty_like, np.zeros_like, np.ones_like, np.full_like], _like),
    **dict.fromkeys([np.may_share_memory, np.ndim, np.shape], _fact),
}
