"""Each of these copies, since a buffer has no views. Opwright keeps views in step."""

import numpy as np

from opwright_sim.kernels import kernel


@kernel("full")
def full(xp, *, shape, value, dtype, place, out):
    return xp.launch(lambda: np.full(shape, value, out.dtype))


@kernel("iota")
def iota(xp, *, shape, dtype, place, out):
    return xp.launch(lambda: np.arange(out.size).astype(out.dtype).reshape(shape))


@kernel("assign")
@kernel("stop_gradient")
def copy(xp, x):
    return x.copy()


@kernel("cast")
def cast(xp, x, *, dtype):
    return x.astype(dtype)


@kernel("reshape")
def reshape(xp, x, *, shape):
    return xp.launch(lambda x: x.reshape(shape), x)


@kernel("transpose")
def transpose(xp, x, *, perm):
    return xp.launch(lambda x: x.transpose(perm), x)


@kernel("expand")
def expand(xp, x, *, shape):
    return xp.launch(lambda x: np.broadcast_to(x, shape), x)


@kernel("concat")
def concat(xp, x, *, axis):
    return xp.launch(lambda *parts: np.concatenate(parts, axis), *x)


def _key(x, axes, *bounds):
    slices = dict(zip(axes, map(slice, *bounds), strict=True))
    return tuple(slices.get(axis, slice(None)) for axis in range(x.ndim))


@kernel("strided_slice")
def strided_slice(xp, x, *, axes, starts, ends, strides):
    return xp.launch(lambda x: x[_key(x, axes, starts, ends, strides)], x)


@kernel("slice_scatter")
def slice_scatter(xp, x, value, *, axes, starts, ends, strides):
    def program(x, value):
        x[_key(x, axes, starts, ends, strides)] = value
        return x

    return xp.launch(program, x, value)


@kernel("index_get")
def index_get(xp, x, indices):
    return xp.launch(lambda x, *indices: x[indices], x, *indices)


@kernel("index_set")
def index_set(xp, x, indices, value, *, accumulate):
    def program(x, value, *indices):
        if accumulate:
            np.add.at(x, indices, value)
        else:
            x[indices] = value
        return x

    return xp.launch(program, x, value, *indices)
