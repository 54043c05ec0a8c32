"""Holding what a kernel returns to its op's spec."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright.runtime.core.backends import CPU, Array, Backend, copy_of
from opwright.runtime.core.dtypes import is_half, kind_of
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import flatten

_MOST_COMPARED = 64  # arrays; among more, a view is copied rather than compared


class Expected(NamedTuple):
    op: Op
    outputs: Values  # their metas
    backend: Backend
    open_dtype: bool  # a result of another dtype is converted

    def settled(self, results: Any, arguments: Sequence[Any]) -> Any:
        """Results that match the spec, and that share no memory with an input."""
        op, outputs = self.op, self.outputs
        held = {id(each): each for each in flatten(arguments[: len(op.inputs)])}
        if len(outputs) == 1:
            return self._settle(op.outputs[0].name, results, outputs[0], held)
        if not outputs:
            return ()
        if not isinstance(results, tuple | list) or len(results) != len(outputs):
            names = ", ".join(out.name for out in op.outputs)
            raise KernelError(f"the kernel must return {names}")
        named = zip(op.outputs, results, outputs, strict=True)
        return [self._settle(out.name, r, meta, held) for out, r, meta in named]

    def is_unchanged(self, results: Any, settled: Any) -> bool:
        """Whether `results` were already what `settled` made of them."""
        if len(self.outputs) == 1:
            return _is_same(results, settled)
        return bool(self.outputs) and all(map(_is_same, results, settled))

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
            result = declared(name, result, meta, self.open_dtype)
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
