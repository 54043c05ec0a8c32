"""Arrays that live on a device, and the machine that they live in."""

from types import SimpleNamespace

import cupy
import numpy as np

from strict_cupy import real

# `waits` counts synchronisations, and `read` the elements that came to the host.
machine = SimpleNamespace(current=[0], waits=0, read=0, ufuncs={})

_VIEWS = "reshape transpose swapaxes squeeze view diagonal ravel conj".split()
_REDUCTIONS = "sum prod max min any all mean cumsum cumprod".split()
_ATOMIC = {"add": "iIlLqQefd", "max": "iIlLqQfd", "min": "iIlLqQfd"}
_SCHEDULER = np.random.default_rng(0)


class Device:
    def __init__(self, id):
        assert id in (0, 1)
        self.id = id

    def __enter__(self):
        machine.current.append(self.id)
        return self

    def __exit__(self, *_):
        machine.current.pop()


def wait(elements=0):
    machine.waits += 1
    machine.read += elements


def any_order(count):
    """That of atomic updates, which is another at each call."""
    return _SCHEDULER.permutation(count)


def unwrap(value):
    """An argument of a GPU's kernel, as NumPy takes it."""
    if type(value) is ndarray:
        if value.device.id != machine.current[-1]:
            raise ValueError(f"an array on GPU {value.device.id} is used from another")
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value


def wrap(result):
    """New memory on the current device. CuPy has no scalars."""
    if isinstance(result, tuple | list):
        return tuple(map(wrap, result))
    return None if result is None else ndarray(np.asarray(result), machine.current[-1])


def run(original, imitation, arguments, options):
    arguments, options = real.as_cupy_reads(original, arguments, options)
    given = {name: unwrap(each) for name, each in options.items() if each is not None}
    result = imitation(*unwrap(arguments), **given)
    return wrap(result) if options.get("out") is None else options["out"]


def view(original, imitation, array, *arguments, **options):
    """A call that launches nothing, unless it has to copy."""
    arguments, options = real.as_cupy_reads(original, (array, *arguments), options)
    return array._viewed(imitation(array._values, *arguments[1:], **options))


class ndarray:
    __slots__ = ("_values", "base", "device", "__weakref__")
    __array_ufunc__ = None  # NumPy's functions must not reach a device's arrays

    def __init__(self, values, device, base=None):
        self._values, self.device, self.base = values, Device(device), base

    def _viewed(self, values):
        if not isinstance(values, np.ndarray):
            values = np.asarray(values)
        if values.size and not np.may_share_memory(values, self._values):
            unwrap(self)
            return wrap(values)
        return ndarray(values, self.device.id, self if self.base is None else self.base)

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    strides = property(lambda self: self._values.strides)
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))
    T = property(lambda self: self._viewed(self._values.T))

    @property
    def flags(self):
        flags = self._values.flags
        return cupy._core.flags.Flags(
            flags.c_contiguous, flags.f_contiguous, self.base is None
        )

    @property
    def real(self):
        return self._viewed(self._values.real)

    @real.setter
    def real(self, value):
        unwrap(self).real = unwrap(value)

    @property
    def imag(self):
        return self._viewed(self._values.imag)

    @imag.setter
    def imag(self, value):
        unwrap(self).imag = unwrap(value)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **options):
        return unwrap(self).__dlpack__(
            **options
        )  # it orders the current device's stream

    def __dlpack_device__(self):
        return 2, self.device.id

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def get(self):
        wait(self.size)
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def copy(self, order="C"):
        """The copy is on the current device, wherever the array is."""
        return wrap(self._values.copy(order))

    def astype(self, *arguments, **options):
        [_, dtype], options = real.as_cupy_reads(
            cupy.ndarray.astype, (self, *arguments), options
        )
        values = self._values.astype(dtype, **options)
        if values is self._values:
            return self
        unwrap(self)
        return wrap(values)

    def nonzero(self):
        wait()
        return wrap(unwrap(self).nonzero())

    def __getitem__(self, key):
        key, is_basic = self._key(key)
        return self._viewed(self._values[key]) if is_basic else wrap(unwrap(self)[key])

    def __setitem__(self, key, value):
        key, is_basic = self._key(key)
        values = unwrap(self)
        if is_basic:
            values[key] = unwrap(value) if type(value) is ndarray else filling(value)
            return
        # Of several writes to one place any may win. Here NumPy's choice loses.
        places = np.arange(values.size).reshape(values.shape)[key]
        spread = np.empty(np.shape(places), values.dtype)
        spread[...] = unwrap(value)
        values.flat[np.ravel(places)[::-1]] = spread.ravel()[::-1]

    def _scatter_op(self, key, value, op):
        """The real `ufunc.at` calls this."""
        if self.dtype.char not in _ATOMIC[op]:
            raise TypeError(f"cupy's {op}.at does not support {self.dtype}")
        combine = {"add": np.add, "max": np.fmax, "min": np.fmin}[op]
        places = np.ravel(np.arange(self.size).reshape(self.shape)[self._key(key)[0]])
        spread = np.empty(np.shape(self._values[self._key(key)[0]]), self.dtype)
        spread[...] = unwrap(value)
        flat, order = unwrap(self).flatten(), any_order(places.size)
        combine.at(flat, places[order], spread.ravel()[order])
        self._values[...] = flat.reshape(self.shape)

    def _key(self, key):
        """The key for NumPy, and whether it gives a view. Indices wrap around."""
        items = unwrap(key if type(key) is tuple else (key,))
        if not any(isinstance(item, np.ndarray | list) for item in items):
            return items if any(i is ... for i in items) else (*items, ...), True
        items = [np.array(item) if type(item) is list else item for item in items]
        widths = [_axes_taken(item) for item in items]
        axis = 0
        for at, item in enumerate(items):
            if isinstance(item, np.ndarray) and item.dtype == bool:
                wait()
            elif isinstance(item, np.ndarray):
                items[at] = _wrapped(item, self.shape[axis])
            axis += self.ndim - sum(widths) if item is ... else widths[at]
        return tuple(items), False


def _axes_taken(item):
    is_mask = isinstance(item, np.ndarray) and item.dtype == bool
    return item.ndim if is_mask else int(item is not None and item is not ...)


def _wrapped(index, size):
    return np.asarray(
        np.asarray(index).astype("int64", casting="same_kind") % max(size, 1)
    )


def filling(value):
    """What `fill` stores. For a zero of either sign it clears the memory."""
    if np.ndim(value):
        raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
    return np.zeros_like(value) if value == 0 else value


def _take(values, indices, axis=None):
    size = values.size if axis is None or not values.ndim else values.shape[axis]
    return values.take(_wrapped(indices, size), axis)


def _reduction(name):
    def reduce(values, axis=None, **options):
        if axis is not None and not name.startswith("cum"):  # a 0-d array has no axis
            np.lib.array_utils.normalize_axis_tuple(axis, values.ndim)
        return getattr(values, name)(axis, **options)

    return reduce


def _search(name):
    def search(values, axis=None, keepdims=False):
        """Of several NaNs any may be found. Here it is the last."""
        found = _reduction(name)(values, axis, keepdims=keepdims)
        is_nan = np.asarray(values != values)
        size = values.size if axis is None else values.shape[axis]
        last = size - 1 - np.flip(is_nan, axis).argmax(axis, keepdims=keepdims)
        return np.where(is_nan.any(axis, keepdims=keepdims), last, found).astype("q")

    return search


def _method(name, imitation):
    original = getattr(cupy.ndarray, name)
    if name in _VIEWS:
        return lambda *arguments, **options: view(
            original, imitation, *arguments, **options
        )
    return lambda *arguments, **options: run(original, imitation, arguments, options)


def _operator(name, order):
    def operate(*operands):
        return machine.ufuncs[name](*[operands[at] for at in order])

    return operate


def _complete():
    plain = [*_VIEWS, "flatten", "repeat", "argsort"]
    imitations = {name: getattr(np.ndarray, name) for name in plain} | {"take": _take}
    imitations |= {name: _reduction(name) for name in _REDUCTIONS}
    imitations |= {name: _search(name) for name in ("argmax", "argmin")}
    for name, imitation in imitations.items():
        setattr(ndarray, name, _method(name, imitation))
    arithmetic = """add:add sub:subtract mul:multiply truediv:divide pow:power
        floordiv:floor_divide mod:remainder and:bitwise_and or:bitwise_or xor:bitwise_xor
        lshift:left_shift rshift:right_shift matmul:matmul"""
    comparisons = (
        "eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal"
    )
    for names, forms in (
        (arithmetic, {"": (0, 1), "r": (1, 0), "i": (0, 1, 0)}),
        (comparisons, {"": (0, 1)}),
        ("neg:negative abs:absolute invert:invert", {"": (0,)}),
    ):
        for special, name in (pair.split(":") for pair in names.split()):
            for prefix, order in forms.items():
                setattr(ndarray, f"__{prefix}{special}__", _operator(name, order))


_complete()
