"""A kernel for one kind of call, held to its op's spec."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import (
    CPU,
    Array,
    Backend,
    backend_of,
    copy_of,
    to_host,
)
from opwright.runtime.core.binding import Binding, Launcher, Protected, positional
from opwright.runtime.core.dtypes import is_half, kind_of, widened
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import Kernel
from opwright.runtime.core.tracing import flatten, map_tensors

_MOST_COMPARED = 64  # arrays; among more, a view is copied rather than compared


class Launch:
    """A kernel, bound for inputs with the metas `given`."""

    def __init__(
        self, op: Op, kernel: Kernel, given: Values, call: Resolved, outputs: Values
    ) -> None:
        self.op = op
        self.kernel = kernel
        self.backend = backend = backend_of(call.device)
        self.outputs = outputs
        # Whether results must be checked. The first always are; after them, those of a
        # kernel that is not known to be fresh, or whose results needed converting.
        self.needs_checks = self.is_first = True
        inputs, results = call.inputs, outputs
        if op.accumulate:
            inputs, results = map_tensors(_widen, inputs), map_tensors(_widen, outputs)
        for meta in flatten(inputs + outputs) if backend.lacks else ():
            backend.require(meta.dtype)
        on_device = partial(backend.on, call.device)
        self.binding: Binding | None = None
        if kernel.stage:
            run = on_device(kernel.stage)(backend.xp, *inputs, *call.attrs, *results)
        else:
            self.binding = Binding(op, kernel, backend.xp, call.attrs, results)
            run = self.binding.run
        # Comparing a half or complex NaN can warn, and a cast can overflow.
        is_native = not any(
            is_half(m.dtype) or m.dtype.kind == "c" for m in flatten(inputs)
        )
        self.is_silent = kernel.silent and inputs == given and is_native
        is_cast = inputs != given

        def complete(run: Launcher) -> Launcher:
            run = _casting(run, given, inputs) if is_cast else run
            return on_device(_pinning(run, op, kernel) if kernel.host else run)

        # Other libraries' arrays cannot be made read-only, so there a kernel that may
        # write to an input gets a copy from the start.
        self.protected = Protected(run, len(op.inputs), writes=backend is not CPU)
        self.bare = self.unchecked = complete(run)
        if kernel.stage:  # an expression that leaves its inputs alone once always does
            is_doubted = backend is CPU and not op.view
        else:
            is_doubted = not kernel.fresh and (backend is CPU or bool(op.inplace))
        if is_doubted:
            self.unchecked = complete(self.protected)
        takes_arrays = all(isinstance(meta, TensorMeta) for meta in given)
        is_plain = not (is_cast or kernel.host or op.view or op.random)
        self.is_direct = (
            is_plain and results == outputs and takes_arrays and backend is CPU
        )

    @property
    def is_pure(self) -> bool:
        return self.kernel.is_pure and not self.op.random

    def __call__(self, *arguments: Any) -> Any:
        """Results that match the spec, and that share no memory with an input."""
        results = self.unchecked(*arguments)
        if not self.needs_checks:
            return results
        op, outputs = self.op, self.outputs
        is_first, self.is_first = self.is_first, False
        if self.kernel.stage and not (self.protected.writes and self.backend is CPU):
            self.unchecked = self.bare
        held = {id(each): each for each in flatten(arguments[: len(op.inputs)])}
        if len(outputs) == 1:
            settled = self._settle(op.outputs[0].name, results, outputs[0], held)
            pairs = [(results, settled)]
        elif not outputs:
            return ()
        elif isinstance(results, tuple | list) and len(results) == len(outputs):
            named = zip(op.outputs, results, outputs, strict=True)
            settled = [self._settle(out.name, r, meta, held) for out, r, meta in named]
            pairs = list(zip(results, settled, strict=True))
        else:
            names = ", ".join(out.name for out in op.outputs)
            raise KernelError(f"the kernel must return {names}")
        if self.kernel.fresh and is_first:
            self.needs_checks = not all(_is_same(*pair) for pair in pairs)
        return settled

    def fastest(self) -> Launcher:
        """What to call from now on, once a first call has succeeded."""
        if self.is_first:  # its op has so far run as a formula
            return self
        if not self.needs_checks:
            return self.unchecked
        meta = self.outputs[0] if len(self.outputs) == 1 else None
        is_scalar = isinstance(meta, TensorMeta) and not meta.ndim
        is_scalar = is_scalar and self.backend is CPU
        if meta and is_scalar and self.kernel.fresh and not self.op.view:
            # NumPy hands back a scalar for a 0-d result; all it needs is an array.
            run, dtype = self.unchecked, meta.dtype

            def as_array(*arguments: Any) -> Any:
                out = run(*arguments)
                return (
                    out.astype(dtype)
                    if isinstance(out, np.ndarray)
                    else np.array(out, dtype)
                )

            return as_array
        if isinstance(meta, TensorMeta) and not meta.symbolic and self.is_direct:
            if self.binding and not self.protected.writes:
                return self.binding.checked(meta, self, self._settle_one)
        return self

    def _settle_one(self, result: Any, inputs: Sequence[Any]) -> Any:
        held = {id(each): each for each in inputs}
        return self._settle(self.op.outputs[0].name, result, self.outputs[0], held)

    def _settle(self, name: str, result: Any, meta: Any, held: dict[int, Any]) -> Any:
        if meta is None:
            return None
        if type(meta) is list:
            if not isinstance(result, list | tuple) or len(result) != len(meta):
                raise KernelError(
                    f"the kernel must return {len(meta)} arrays as {name}"
                )
            return [
                self._settle(name, *pair, held)
                for pair in zip(result, meta, strict=True)
            ]
        if result.__class__ is not self.backend.array_type:
            result = _as_array(name, result, self.backend, meta.device)
        if (
            meta.symbolic
            or result.dtype is not meta.dtype
            or result.shape != meta.shape
        ):
            declared = self.backend.on(meta.device, _as_declared)
            result = declared(name, result, meta, self.kernel.open_dtype)
        if not self.op.view:
            is_view = getattr(result, "base", None) is not None
            # Only of NumPy's arrays is it known that every view has a base.
            if not is_view and self.backend is CPU:
                shared = id(result) in held
            elif len(held) > _MOST_COMPARED or (is_view and not _is_plain(result)):
                shared = True
            else:
                overlaps = self.backend.may_share_memory
                shared = any(overlaps(result, each) for each in held.values())
            result = copy_of(result, meta.device) if shared else result
            held[id(result)] = result
        return result


def _is_same(result: Any, settled: Any) -> bool:
    if type(settled) is list:
        return type(result) is list and all(map(_is_same, result, settled))
    return result is settled


def _widen(meta: TensorMeta) -> TensorMeta:
    return meta.replace(dtype=widened(meta.dtype))


def _casting(run: Launcher, given: Values, wanted: Values) -> Launcher:
    def cast(array: Any, meta: Any) -> Any:
        if isinstance(meta, list):
            return list(map(cast, array, meta))
        return array.astype(meta.dtype, copy=False)

    changed = [(at, meta) for at, meta in enumerate(wanted) if meta != given[at]]

    def run_cast(*arguments: Any) -> Any:
        converted = list(arguments)
        for at, meta in changed:
            converted[at] = cast(converted[at], meta)
        return run(*converted)

    return run_cast


def _pinning(run: Launcher, op: Op, kernel: Kernel) -> Launcher:
    pinned = [name in kernel.host for name in positional(op)]
    return lambda *arguments: run(
        *[
            map_tensors(to_host, [argument])[0] if is_pinned else argument
            for argument, is_pinned in zip(arguments, pinned, strict=True)
        ]
    )


def _is_plain(array: Array) -> bool:
    """Whether each element of `array` can be written by itself."""
    return getattr(array.flags, "writeable", True) and 0 not in array.strides


def _as_array(name: str, result: Any, backend: Backend, device: str) -> Array:
    if not isinstance(result, np.generic | np.ndarray | int | float | complex):
        raise KernelError(f"the kernel returned {type(result).__name__} as {name}")
    return backend.from_numpy(np.asarray(result), device)


def _as_declared(name: str, result: Array, meta: TensorMeta, is_open: bool) -> Array:
    sizes = zip(result.shape, meta.shape, strict=False)
    if result.ndim != meta.ndim or any(isinstance(b, int) and a != b for a, b in sizes):
        raise KernelError(
            f"the kernel returned shape {list(result.shape)} as {name}, but the spec "
            f"says {list(meta.shape)}"
        )
    rounds = is_half(meta.dtype) and kind_of(result.dtype) == "float"
    if result.dtype != meta.dtype and not (is_open or rounds):
        raise KernelError(
            f"the kernel returned {result.dtype} as {name}, but the spec says "
            f"{meta.dtype}"
        )
    return result.astype(meta.dtype, copy=False)
