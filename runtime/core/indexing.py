"""`tensor[key]` and assignment to it, with NumPy's meaning, in terms of ops."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from opwright.runtime.core import creation
from opwright.runtime.core import tensor as base
from opwright.runtime.core.backends import Array, quiet, store
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.dtypes import INT64, NUMBER_DTYPES, fits_kind, kind_of
from opwright.runtime.core.errors import DTypeError, IndexingError, OpError, blame
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import meta_of
from opwright.runtime.core.shapes import same_shape
from opwright.runtime.core.sizes import Size, surely
from opwright.runtime.core.storage import mark_written, watches, wrap
from opwright.runtime.core.tape import recording
from opwright.runtime.core.views import is_plain, link, write
from opwright.runtime.core.watching import note_use

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

END = 2**63 - 1  # a bound beyond every size
_FEW = 2**15  # elements of a mask; on more, `nonzero` is quicker than NumPy
_ALL = slice(None)
_AS_THEY_ARE = frozenset([slice, int, Size, type(None), type(...)])  # items of a key
_FLOATS = frozenset([float, np.float64, np.float32])
_BOUNDS = frozenset([int, np.int64, np.int32, type(None)])  # or items of a basic key


class _Subscript:
    """Stands for the op of a view that NumPy made directly."""

    name = "indexing"

    @staticmethod
    def function(tensor: Tensor, key: Any) -> Tensor:
        return _get_by_ops(tensor, key)


_SUBSCRIPT: Any = _Subscript


def get(tensor: Any, key: Any) -> Tensor:
    data = tensor._data
    # With nothing to record, NumPy does it all, and no index needs a plan of its own.
    if type(data) is not ndarray or (tensor._node and recording()):
        return _get_by_ops(tensor, key)
    if watches:
        if capturing():
            return _get_by_ops(tensor, key)
        note_use([tensor, key])
    is_basic = type(key) is int or _is_basic(key)
    try:
        part = data[key] if is_basic else _picked(data, key)
    except (IndexError, ValueError):
        part = None  # the ops say what is wrong
    if type(part) is not ndarray:
        if part is None:
            return _get_by_ops(tensor, key)
        # NumPy has made a number of a single element.
        part = data[*np.index_exp[key], ...] if is_basic else np.array(part)
    meta = tensor._meta
    out = wrap(part, meta_of(part.shape, meta.dtype, meta.device))
    if is_basic:
        link(out, tensor, _SUBSCRIPT, (key,))
    return out


def _is_basic(key: Any) -> bool:
    """Whether `key` gives a view, and holds nothing that could change."""
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            if not (
                type(item.start) in _BOUNDS
                and type(item.stop) in _BOUNDS
                and type(item.step) in _BOUNDS
            ):
                return False
        elif type(item) not in _BOUNDS and item is not ...:
            return False
    return True


def _advanced(key: Any) -> Any:
    """`key` with arrays for its tensors and lists. None if it needs more care."""
    if type(key) is not tuple:
        data = getattr(key, "_data", key)
        if type(key) is list and {*map(type, key)} == {int}:
            data = np.array(key)
        # NumPy lets an empty mask have any shape.
        is_fit = type(data) is ndarray and data.dtype.kind in "bi" and data.size
        return data if is_fit else None
    items = list(key)
    for at, item in enumerate(key):
        if not _is_basic((item,)):
            items[at] = None if type(item) is tuple else _advanced(item)
            if items[at] is None:
                return None
    return tuple(items)


def _picked(data: Array, key: Any) -> Array | None:
    """New memory with the elements that the tensors in `key` pick."""
    index = _advanced(key)
    if index is None:
        return None
    # `take` is several times quicker, but would first copy scattered data whole.
    is_rows = type(index) is ndarray and index.dtype.kind == "i"
    if is_rows and data.ndim and data.flags.c_contiguous:
        part = data.take(index, 0)
    else:
        part = data[index]
    is_shared = part.base is not None and np.may_share_memory(part, data)
    return part.copy() if is_shared else part


def _get_by_ops(tensor: Tensor, key: Any) -> Tensor:
    kind = type(key)
    if kind is int and tensor._meta.ndim:
        return std.select(tensor, 0, key)
    if kind is slice and tensor._meta.ndim:
        start, end, step = _bounds(key)
        return std.strided_slice(tensor, (0,), (start,), (end,), (step,))
    if kind is type(tensor) and tensor._meta.ndim and key._meta.dtype.kind == "i":
        return std.index_get(tensor, [_item(key, tensor)])
    view, indices, place = _split(tensor, key)
    if not indices:
        return view
    picked = std.index_get(view, indices)
    return (
        picked
        if place == 0
        else std.transpose(picked, _order(picked, view, indices, place))
    )


def put(tensor: Any, key: Any, value: Any) -> None:
    if is_plain(tensor):
        # NumPy would round a larger integer twice, by way of `float64`.
        kind = type(value)
        is_number = kind in _FLOATS or (kind is int and abs(value) <= 2**53)
        data = value if is_number else _plain_data(value, tensor)
        is_basic = type(key) is int or _is_basic(key)
        index = key if is_basic else _advanced(key)
        if data is not None and index is not None:
            array = tensor._data
            if not is_basic:
                index, data = _apart(index, array), _apart(data, array)
            try:
                if is_basic and not is_number and data.ndim and value._storage:
                    store(array[key], data, "cpu")  # which sees to any overlap
                else:
                    quiet().run(operator.setitem, array, index, data)
            except (IndexError, OverflowError, TypeError, ValueError):
                pass  # NumPy checks before it writes; the ops say what is wrong
            else:
                return mark_written(tensor, "assignment")
    return _put_by_ops(tensor, key, value)


def _apart(value: Any, target: Array) -> Any:
    """With copies for what overlaps `target`: NumPy writes by a mask as it reads."""
    if type(value) is tuple:
        return tuple([_apart(each, target) for each in value])
    if type(value) is not ndarray or (value.base is None and target.base is None):
        return value
    return value.copy() if np.may_share_memory(value, target) else value


def _plain_data(value: Any, target: Tensor) -> Any:
    if isinstance(value, base.TensorBase) and not (value._node and recording()):
        if value._key and value._key.dtype_and_device == target._meta.dtype_and_device:
            # NumPy stores only a number, or a 0-d array, in a single element.
            return value._data.reshape(()) if value._data.size == 1 else value._data
    return None


def _put_by_ops(tensor: Tensor, key: Any, value: Any) -> None:
    view, indices, place = _split(tensor, key)
    if type(value) in NUMBER_DTYPES or isinstance(value, list | tuple):
        value = creation.asarray(value, tensor.dtype, tensor.device)
    elif isinstance(value, Size):
        value = std.full((), value, tensor.dtype, tensor.device)
    value = creation.asarray(value)
    if kind_of(value.dtype) == "complex" and not fits_kind(value.dtype, tensor.dtype):
        raise DTypeError(f"assigning to {tensor.dtype} would lose the imaginary part")
    value = value.to(dtype=tensor.dtype)
    made = max([index.ndim for index in indices], default=0)
    value = _trimmed(value, view.ndim - len(indices) + made)
    try:
        if not indices:
            value = _spread(value, view.shape)
        else:
            if place:
                picked = std.index_get(view.detach(), indices)
                order = _order(picked, view, indices, place)
                value = _spread(value, tuple(picked.shape[axis] for axis in order))
                value = std.transpose(value, np.argsort(order).tolist())
            value = std.index_put(view, indices, value)
        if value.device != view.device:
            value = std.where(True, value, view)  # refuses, and says why
    except OpError as error:
        blame(error, f"assigning to part of {tensor._meta}")
        raise
    write(view, value, "assignment")


def _trimmed(value: Tensor, rank: int) -> Tensor:
    """`value` without the leading axes that it has too many, if their sizes are one."""
    extra = value.ndim - rank
    if extra > 0 and all(surely(size == 1) for size in value.shape[:extra]):
        return std.squeeze(value, list(range(extra)))
    return value


def _spread(value: Tensor, shape: tuple[Any, ...]) -> Tensor:
    fits = value._meta is value._meta.replace(shape)  # this assumes nothing of names
    return value if fits else std.expand(value, shape)


def _order(
    picked: Tensor, view: Tensor, indices: list[Tensor], place: int
) -> list[int]:
    """The permutation that moves the axes made by `indices` from the front."""
    made = picked.ndim - view.ndim + len(indices)
    axes = list(range(picked.ndim))
    return axes[made : made + place] + axes[:made] + axes[made + place :]


def _split(tensor: Tensor, key: Any) -> tuple[Tensor, list[Tensor], int]:
    """Apply the basic part of `key`, and move the axes indexed by tensors first.

    Returns that view, the index tensors, and where their result's axes belong.
    """
    items = [
        each if type(each) in _AS_THEY_ARE else _item(each, tensor)
        for each in (key if type(key) is tuple else (key,))
    ]
    sliced: list[tuple[int, Any, Any, Any]] = []
    selected: list[tuple[int, Any]] = []
    added: list[int] = []
    indexed: list[int] = []
    indices: list[Tensor] = []
    source = axis = 0  # positions in the tensor, and in the view
    for item in _without_ellipsis(items, tensor):
        if item is None:
            added.append(axis)
            axis += 1
        elif type(item) is slice:
            if item != _ALL:
                sliced.append((source, *_bounds(item)))
            source, axis = source + 1, axis + 1
        elif not isinstance(item, base.TensorBase):
            selected.append((source, item))
            source += 1
        else:
            index: Any = item
            parts = [index]
            if kind_of(index.dtype) == "bool":
                covered = tensor.shape[source : source + index.ndim]
                if not same_shape(index.shape, covered):
                    raise IndexingError(
                        f"a mask of shape {list(index.shape)} does not match the sizes "
                        f"{list(covered)} at axis {source} of {tensor._meta}"
                    )
                if not index.ndim:
                    added.append(axis)
                    index, source = index.reshape([1]), source - 1
                parts = _true_places(index)
            indices += parts
            indexed += range(axis, axis + len(parts))
            source, axis = source + len(parts), axis + len(parts)
    view = tensor
    if sliced or not (selected or added or indices):
        axes, starts, ends, steps = zip(*sliced, strict=True) if sliced else [()] * 4
        view = std.strided_slice(view, axes, starts, ends, steps)
    for source, position in reversed(selected):
        view = std.select(view, source, position)
    if added:
        view = std.unsqueeze(view, added)
    if not indices:
        return view, indices, 0
    if indexed != list(range(len(indexed))):
        rest = [each for each in range(view.ndim) if each not in indexed]
        view = std.transpose(view, indexed + rest)
    # Beside a tensor, an integer counts as one for placing the result.
    places = [at for at, item in enumerate(items) if _is_position(item)]
    return view, indices, indexed[0] if places[-1] - places[0] < len(places) else 0


def _true_places(mask: Tensor) -> list[Tensor]:
    """For each axis, the positions at which `mask` is true."""
    if type(mask._data) is ndarray and mask._data.size < _FEW and not watches:
        places = mask._data.nonzero()
        meta = meta_of(places[0].shape, INT64, mask.device)
        return [wrap(each.astype(INT64), meta) for each in places]
    found = std.nonzero(mask)
    return [std.select(found, 1, at) for at in range(mask.ndim)]


def _is_position(item: Any) -> bool:
    return item is not None and item is not ... and type(item) is not slice


def _item(item: Any, tensor: Tensor) -> Any:
    if isinstance(item, np.integer):
        return int(item)
    if isinstance(item, base.TensorBase | np.ndarray | list | tuple | bool | np.bool_):
        is_empty = isinstance(item, list | tuple) and not item
        index = creation.asarray(item, "int64" if is_empty else None, tensor.device)
        if kind_of(index.dtype) in ("int", "bool"):
            return index
        raise IndexingError(f"an index must be integers or booleans, not {index.dtype}")
    raise IndexingError(f"a {type(item).__name__} cannot index a tensor")


def _without_ellipsis(items: list[Any], tensor: Tensor) -> list[Any]:
    spare, places = tensor._meta.ndim, []
    for at, item in enumerate(items):
        if item is ...:
            places.append(at)
        elif isinstance(item, base.TensorBase) and kind_of(item.dtype) == "bool":
            spare -= item.ndim
        elif item is not None:
            spare -= 1
    if spare < 0:
        raise IndexingError(f"too many indices for {tensor._meta}")
    if len(places) > 1:
        raise IndexingError("an index can hold only one ...")
    for at in places:
        items = items[:at] + [_ALL] * spare + items[at + 1 :]
    return items


def _bounds(item: slice) -> tuple[Any, Any, Any]:
    step = 1 if item.step is None else _bound(item.step)
    first, last = (0, END) if step > 0 else (END, -END)
    return (
        first if item.start is None else _bound(item.start),
        last if item.stop is None else _bound(item.stop),
        step,
    )


def _bound(value: Any) -> Any:
    if type(value) is int or isinstance(value, Size | base.TensorBase):
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise IndexingError(f"a slice needs integers, not {value!r}") from None
