"""The functions of `cupy` and `cupyx`."""

from types import SimpleNamespace

import cupy
import cupyx
import cupyx.scipy.special
import numpy as np
import scipy.linalg
import scipy.special
from cupy.random import Generator

from strict_cupy import real
from strict_cupy.arrays import (
    Device,
    any_order,
    filling,
    machine,
    ndarray,
    run,
    unwrap,
    view,
    wait,
    wrap,
)


def _floor_divide(x, y):
    return np.floor_divide(x, y) if x.dtype.kind in "iu" else np.floor(x / y)


def _remainder(x, y):
    return np.remainder(x, y) if x.dtype.kind in "iu" else x - np.floor(x / y) * y


# Where the CUDA C of a ufunc computes something else than NumPy does.
_ROUTINES = {
    "cupy_floor_divide": _floor_divide,
    "cupy_remainder": _remainder,
    "cupy_left_shift": lambda x, y: x << (y & 31 + 32 * (x.itemsize == 8)),
    "cupy_right_shift": lambda x, y: x >> (y & 31 + 32 * (x.itemsize == 8)),
    "cupy_expm1": lambda x: np.exp(x) - 1 if x.dtype.kind == "c" else np.expm1(x),
    "cupy_log1p": lambda x: np.log(x + 1) if x.dtype.kind == "c" else np.log1p(x),
    "cupy_power": lambda x, y: np.power(x, abs(y) if y.dtype.kind == "i" else y),
}


class Ufunc:
    def __init__(self, original, imitation):
        self.original, self.imitation = original, _ROUTINES.get(
            original.name, imitation
        )

    def __getattr__(self, name):
        # `at`, `reduce` and `accumulate` are the real ones, which call array methods.
        return getattr(self.original, name)

    def __call__(self, *arguments, out=None, dtype=None):
        count = self.original.nin
        inputs, [out] = unwrap(arguments[:count]), arguments[count:] or [out]
        operands = tuple([getattr(each, "dtype", type(each)) for each in inputs])
        dtype = None if dtype is None else np.dtype(dtype)
        dtypes, made = real.loop(self.original, operands, dtype)
        inputs = [np.asarray(*pair) for pair in zip(inputs, dtypes, strict=True)]
        result = self.imitation(*inputs)
        if len(made) > 1:
            return tuple(
                wrap(np.asarray(*pair)) for pair in zip(result, made, strict=True)
            )
        result = np.asarray(result, made[0])
        if out is None:
            return wrap(result)
        np.copyto(unwrap(out), result)
        return out


class Module:
    """What both `original` and `imitation` have, and the given attributes."""

    def __init__(self, original, imitation, /, **attributes):
        for name in attributes:
            getattr(original, name)
        vars(self).update(attributes, _original=original, _imitation=imitation)

    def __getattr__(self, name):
        value = getattr(self._original, name)
        imitation = getattr(self._imitation, name)
        if isinstance(value, cupy.ufunc):
            value = Ufunc(value, imitation)
        elif callable(value) and not isinstance(value, type):
            value = _function(value, imitation)
        vars(self)[name] = value
        return value


def _function(original, imitation):
    return lambda *arguments, **options: run(original, imitation, arguments, options)


def _waiting(name):
    def imitation(*arguments, **options):
        wait()
        return getattr(np, name)(*arguments, **options)

    return _function(getattr(cupy, name), imitation)


def _bincount(x, weights=None, minlength=0):
    wait()
    order = any_order(len(x))
    return np.bincount(x[order], None if weights is None else weights[order], minlength)


def _by_method(name):
    def call(*arguments, **options):
        [array, *rest], options = real.as_cupy_reads(
            getattr(cupy, name), arguments, options
        )
        return getattr(array, name)(*rest, **options)

    return call


def _viewing(name):
    original, imitation = getattr(cupy, name), getattr(np, name)
    return lambda *arguments, **options: view(
        original, imitation, *arguments, **options
    )


def _converter(original, copy):
    def convert(*arguments, **options):
        [source], options = real.as_cupy_reads(original, arguments, options)
        options.pop("blocking", None)
        if type(source) is ndarray:
            values = np.array(unwrap(source), copy=copy, **options)
            return source if values is source._values else wrap(values)
        values = np.array(source, **options)
        return wrap(values if values.ndim else filling(values))

    return convert


def _as_strided(x, shape, strides):
    real.as_cupy_reads(cupy.lib.stride_tricks.as_strided, (x, shape, strides), {})
    values = np.lib.stride_tricks.as_strided(x._values, shape, strides)
    return ndarray(values, x.device.id)  # CuPy's has no base


def _where(condition, x, y):
    select = Ufunc(cupy._sorting.search._where_ufunc, np.where)
    return select(condition.astype("?", copy=False), x, y)


def _matmul(x, y, out=None):
    real.as_cupy_reads(cupy.matmul, (x, y), {"out": out})
    result = np.matmul(*unwrap((x, y)), out=unwrap(out))
    return (
        wrap(np.asarray(result, np.result_type(x.dtype, y.dtype)))
        if out is None
        else out
    )


def _take_along_axis(a, indices, axis):
    return np.take_along_axis(a, indices % max(a.shape[axis], 1), axis)


def _solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return np.linalg.solve(a, b)


def _solver(original, imitation, can_raise=True):
    """It reports a failure only if asked to, which takes a wait."""

    def solve(a, *arguments, **options):
        is_checked = can_raise and cupyx.geterr()["linalg"] == "raise"
        if is_checked:
            wait()
        try:
            return imitation(a, *arguments, **options)
        except np.linalg.LinAlgError:
            if is_checked:
                raise
        harmless = np.zeros_like(a) + np.eye(*a.shape[-2:], dtype=a.dtype)
        return imitation(harmless, *arguments, **options)

    return _function(original, solve)


def _default_rng(seed):
    generator = np.random.default_rng(seed)
    home = wrap(0)  # its state is on the device that was current

    def method(name):
        def draw(_, *arguments, **options):
            return getattr(generator, name)(*arguments, **options)

        original = getattr(Generator, name)
        return lambda *arguments: run(original, draw, (home, *arguments), {})

    return type("Generator", (), {"__getattr__": lambda _, name: method(name)})()


def _from_dlpack(source):
    _, number = source.__dlpack_device__()
    with Device(number):
        return wrap(np.from_dlpack(source))


class _Ufuncs:
    def __getitem__(self, name):
        return getattr(_CUPY, name)


_CUDA = Module(
    cupy.cuda,
    None,
    Device=Device,
    get_current_stream=lambda: Module(cupy.cuda.Stream, None, synchronize=wait),
    pinned_memory=Module(
        cupy.cuda.pinned_memory, None, is_memory_pinned=lambda _: False
    ),
    runtime=Module(cupy.cuda.runtime, cupy.cuda.runtime, getDeviceCount=lambda: 2),
)
_LINALG = Module(
    cupy.linalg,
    np.linalg,
    solve=_solver(cupy.linalg.solve, _solve),
    **{
        name: _solver(getattr(cupy.linalg, name), getattr(np.linalg, name))
        for name in ("cholesky", "eigh", "eigvalsh", "inv", "svd")
    },
)
_TRICKS = Module(cupy.lib.stride_tricks, None, as_strided=_as_strided)
_CUPY = Module(
    cupy,
    np,
    __version__=cupy.__version__,
    ndarray=ndarray,
    cuda=_CUDA,
    linalg=_LINALG,
    fft=Module(cupy.fft, np.fft),
    lib=Module(cupy.lib, None, stride_tricks=_TRICKS),
    random=Module(cupy.random, None, default_rng=_default_rng),
    array=_converter(cupy.array, True),
    asarray=_converter(cupy.asarray, None),
    from_dlpack=_from_dlpack,
    may_share_memory=lambda a, b: np.may_share_memory(a._values, b._values),
    bincount=_function(cupy.bincount, _bincount),
    where=_where,
    matmul=_matmul,
    take_along_axis=_function(cupy.take_along_axis, _take_along_axis),
    **{name: _by_method(name) for name in ("argmax", "argmin", "take")},
    **{name: _viewing(name) for name in ("broadcast_to", "moveaxis")},
    **{name: _waiting(name) for name in ("argwhere", "nonzero", "unique")},
)
_TRIANGULAR = _solver(real.solve_triangular(), scipy.linalg.solve_triangular, False)
_SCIPY = SimpleNamespace(
    special=Module(cupyx.scipy.special, scipy.special),
    linalg=SimpleNamespace(solve_triangular=_TRIANGULAR),
)
machine.ufuncs = _Ufuncs()

# What stands in for each module in `sys.modules`.
MODULES = {"cupy": _CUPY, "cupyx.scipy": _SCIPY}
