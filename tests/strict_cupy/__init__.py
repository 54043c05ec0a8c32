"""A stand-in for CuPy with two GPUs, which computes with NumPy.

Each name, signature and choice of dtype is taken from the real CuPy, so a call that it
would refuse is refused. What only a GPU could show is imitated from CuPy's source, at
its least forgiving. Nothing here runs CUDA.
"""

from strict_cupy.arrays import machine
from strict_cupy.modules import MODULES

__all__ = ["MODULES", "machine"]
