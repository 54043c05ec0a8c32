"""What the tests of the compiler share."""

import ml_dtypes
import numpy as np

from opwright.runtime.core.dtypes import KINDS, as_dtype

DTYPES = [*KINDS["bool"], *KINDS["int"], *KINDS["float"]]


def awkward(name):
    dtype = as_dtype(name)
    if name == "bool":
        return np.array([False, True])
    if name in KINDS["int"]:
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 7, limits.bits - 1, limits.bits, limits.max, limits.min]
        return np.array(values + [-1, -7] * (limits.min < 0), dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 1, 2.5, 7, limits.smallest_subnormal, limits.max, np.inf, np.nan]
    sizes = np.array([float(size) for size in sizes])
    return np.append(sizes, -sizes).astype(dtype)


def same_bits(got, wanted):
    """Any NaN equals any other."""
    for at, (a, b) in enumerate(zip(got, wanted, strict=True)):
        assert a.meta is b.meta
        a, b = a.numpy(), b.numpy()
        if a.dtype.kind in "fV":
            a, b = a.astype("float64"), b.astype("float64")
            signs = [np.signbit(x) & (x == x) for x in (a, b)]
            np.testing.assert_array_equal(*signs, err_msg=f"signs of result {at}")
        np.testing.assert_array_equal(a, b, err_msg=f"result {at}")


def kernels(compiled, *arguments):
    return compiled.explain(*arguments).count("\nkernel:")


def wide(tensor):
    return tensor.to(dtype="float64")
