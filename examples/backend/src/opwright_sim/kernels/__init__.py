"""The kernels of `sim`. Opwright imports every module here."""

from functools import partial

from opwright import register_kernel

DTYPES = ("bool", "int32", "int64", "float32", "float64")

kernel = partial(register_kernel, backend="sim", dtypes=DTYPES)
