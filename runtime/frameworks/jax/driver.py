"""JAX's transforms, for `verify`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import jax
import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.library import forget_plans
from opwright.runtime.core.op import Op
from opwright.runtime.frameworks.driver import Driver, Function, Tensors
from opwright.runtime.frameworks.jax.derivatives import conjugated

SESSIONS_KEPT = 200  # each leaves megabytes of compiled code behind


class JaxDriver(Driver):
    name = "jax"
    _sessions = itertools.count(1)

    @contextmanager
    def session(self) -> Iterator[None]:
        # For the whole process, since kernels are called back in other threads.
        before = jax.enable_x64.value
        jax.config.update("jax_enable_x64", True)
        try:
            yield
        finally:
            jax.config.update("jax_enable_x64", before)
            if next(self._sessions) % SESSIONS_KEPT == 0:
                jax.clear_caches()
                forget_plans()

    def extras(self, op: Op) -> dict[str, Any]:
        return {"key": jax.random.key(0)} if op.random else {}

    def tensor(self, array: Array) -> Any:
        return jax.device_put(array)

    def array(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def vjp(self, f: Function, point: Tensors, weights: Tensors) -> list[Any]:
        # JAX's complex gradients are the conjugates of ours.
        return conjugated(jax.vjp(f, *point)[1](conjugated(weights)))

    def jvp(self, f: Function, point: Tensors, line: Tensors) -> list[Any]:
        return list(jax.jvp(f, point, line)[1])

    def vmap(self, f: Function) -> Function:
        mapped: Function = jax.vmap(f)
        return mapped

    def compiled(self, f: Function) -> Function:
        compiled: Function = jax.jit(f)
        return compiled


DRIVER: Final = JaxDriver()
