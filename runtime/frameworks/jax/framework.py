"""JAX, and what the generated `jax` modules import."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Final, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, Number, is_inexact
from opwright.runtime.core.errors import DTypeError, GradientError, TraceError
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.frameworks.calls import Call, Flat
from opwright.runtime.frameworks.framework import (
    Entries,
    Framework,
    Kernel,
    Native,
    Plan,
    Setting,
)
from opwright.runtime.frameworks.jax.derivatives import declared
from opwright.runtime.frameworks.jax.mappers import (
    DECLARED,
    MAPPERS,
    SCOPE,
    keys,
    next_key,
)
from opwright.runtime.frameworks.jax.widths import (
    called_back,
    in_64_bits,
    needs_64_bits,
)
from opwright.runtime.frameworks.kernels import refuse_random, run_kernel
from opwright.runtime.frameworks.source import Source
from opwright.runtime.graph.program import Program

Tensor: TypeAlias = jax.Array
Operand: TypeAlias = "Tensor | np.ndarray[Any, Any] | Number"
Scalar: TypeAlias = "Number | Tensor"
IntArray: TypeAlias = "Sequence[int] | int | Tensor"
DTypeLike: TypeAlias = "np.dtype[Any] | type | str"
Place: TypeAlias = "jax.Device | str"


class Jax(Framework):
    name = "jax"
    tensors = jax.Array
    mappers = MAPPERS
    declared = DECLARED
    scope = SCOPE
    tensor_key = "type({0}), {0}.shape, {0}.dtype"
    setting_key = "jax.enable_x64.value"

    def setting(self, tensors: Flat, place: Any) -> Setting:
        device = jax.devices(place)[0] if isinstance(place, str) else place
        return Setting(device, False, jax.enable_x64.value)

    def native_dtype(self, dtype: DType) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)

    def constant(self, array: Array, device: Any) -> Any:
        dtype = self.native_dtype(array.dtype)
        if dtype.kind in "iu" and not np.array_equal(array.astype(dtype), array):
            raise DTypeError(f"an integer does not fit {dtype}; set jax_enable_x64")
        return jnp.array(array, dtype)

    def kept(self, array: Array, device: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return self.constant(array, device)

    def copy(self, tensor: Any) -> Any:
        return jnp.array(tensor)  # the caller may donate it

    def read(self, tensor: Any) -> Any:
        if isinstance(tensor, jax.core.Tracer):
            raise TraceError(
                "an attribute must be known while JAX traces, and gets no gradient; "
                "make it static, or use an op that takes it as an input"
            )
        return tensor.tolist()

    def symbol(self, value: Any) -> type | None:
        return int if jax.export.is_symbolic_dim(value) else None

    def kernel(self, op: Op) -> Kernel:
        refuse_random(op, "jax")
        return partial(self._kernel, op)

    def apply(self, call: Call, tensors: Flat) -> Flat:
        if call.op.random:
            raise GradientError(
                f"{call.op.qualified_name} draws random numbers, so in JAX it must be a "
                "`formula` with no `backward`"
            )
        return declared(call, tensors)

    def finish(self, native: Native, source: Source) -> Native:
        compiled = jax.jit(native) if source.is_plain else native
        if (device := source.setting.device) is None:
            return compiled
        return lambda *tensors: jax.device_put(compiled(*tensors), device)

    def planned(
        self, program: Program, setting: Setting, tracked: bool, takes_sizes: bool
    ) -> Plan:
        for value in program.outputs:
            dtype = value.meta.dtype
            if is_inexact(dtype) and self.native_dtype(dtype) != dtype:
                raise DTypeError(f"JAX has no {dtype} unless jax_enable_x64 is set")
        with np.errstate(over="ignore"):  # a constant that overflows needs 64 bits
            plan = super().planned(program, setting, tracked, takes_sizes)
        if setting.mode or not needs_64_bits(plan.program):
            return plan
        with jax.enable_x64(True):
            wide = super().planned(program, setting, tracked, takes_sizes).native
        draws = any(node.op.random for node in plan.program.nodes)

        def keyed(sizes: Flat, key: Tensor | None, tensors: Flat) -> Any:
            with drawing(key):
                return wide(*sizes, *tensors)

        def native(*given: Any) -> Any:
            sizes, tensors = given[:takes_sizes], given[takes_sizes:]
            key = next_key() if draws and keys.get() else None
            return in_64_bits(partial(keyed, sizes), key, tensors)

        compiles = plan.is_plain and not takes_sizes and setting.device is None
        return plan._replace(native=jax.jit(native) if compiles else native)

    def _kernel(self, op: Op, inputs: Values, attrs: Values) -> Values:
        tensors = flatten(inputs)
        if not any(isinstance(each, jax.core.Tracer) for each in tensors):
            # NumPy reads an array on the host in place.
            outputs = run_kernel(op, map_tensors(np.asarray, inputs), attrs)
            return map_tensors(jnp.asarray, outputs)

        def unknown() -> None:
            raise TraceError(
                f"the shape of the result of {op.qualified_name} depends on data, so "
                "JAX cannot trace it"
            )

        outs = self.infer(op, inputs, attrs, unknown)
        results = [jax.ShapeDtypeStruct(o.shape, o.dtype) for o in flatten(outs)]
        ranks = [each.ndim for each in tensors]
        like = map_tensors(lambda _: True, inputs)

        def on_host(*given: Array) -> list[Array]:
            arrays = list(given)
            # Each `vmap` has put an axis in front, of size one where it shares.
            fronts = [a.shape[: a.ndim - n] for a, n in zip(arrays, ranks, strict=True)]
            batch = np.broadcast_shapes(*fronts)
            shared = [set(front) <= {1} and set(batch) != {1} for front in fronts]
            for at, (array, front) in enumerate(zip(arrays, fronts, strict=True)):
                shape = array.shape[len(front) :]
                if not shared[at]:
                    array = np.broadcast_to(array, batch + shape)
                    shape = (int(np.prod(batch)), *shape)
                arrays[at] = array.reshape(shape)
            axes = [None if each else 0 for each in shared] if batch else []
            outputs = flatten(run_kernel(op, arranged(arrays, like), attrs, axes))
            return [
                out.reshape(batch + out.shape[bool(batch) :]).astype(
                    r.dtype, copy=False
                )
                for out, r in zip(outputs, results, strict=True)
            ]

        return arranged(called_back(on_host, results, tensors), outs)


FRAMEWORK: Final = Jax()


_entries = Entries(FRAMEWORK)


def call(name: str, *arguments: Any) -> Any:
    return _entries[name](*arguments)


@contextmanager
def drawing(key: Tensor | None) -> Iterator[None]:
    """Let the random op that is called inside draw from `key`."""
    token = keys.set(None if key is None else [key])
    try:
        yield
    finally:
        keys.reset(token)
