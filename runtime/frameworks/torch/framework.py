"""PyTorch, and what the generated `torch` modules import."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, Final, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType, Number, name_of
from opwright.runtime.core.errors import DeviceError, GradientError, TraceError
from opwright.runtime.core.library import STANDARD, find_op, ops_of
from opwright.runtime.core.op import Op
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.frameworks.calls import Call, Flat, WithoutTangent
from opwright.runtime.frameworks.framework import (
    Entries,
    Framework,
    Kernel,
    Native,
    Setting,
)
from opwright.runtime.frameworks.source import Source
from opwright.runtime.frameworks.torch import library
from opwright.runtime.frameworks.torch.autograd import Declared
from opwright.runtime.frameworks.torch.mappers import DECLARED, MAPPERS, SCOPE
from opwright.runtime.graph.nodes import Node, metas_of_values

Tensor: TypeAlias = torch.Tensor
Operand: TypeAlias = "Tensor | np.ndarray[Any, Any] | Number"
Scalar: TypeAlias = "Number | Tensor"
IntArray: TypeAlias = "Sequence[int] | int | Tensor"
DTypeLike: TypeAlias = "torch.dtype | np.dtype[Any] | str"
Place: TypeAlias = "torch.device | str"

_is_traced = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active


class Torch(Framework):
    name = "torch"
    tensors = torch.Tensor
    mappers = MAPPERS
    declared = DECLARED
    lacking = frozenset(["uint16", "uint32", "uint64"])
    scope = SCOPE | {"_is_traced": _is_traced}
    tensor_key = "{0}.shape, {0}.dtype, {0}.is_cpu or {0}.device"
    setting_key = "_is_traced()"

    def setting(self, tensors: Flat, place: Any) -> Setting:
        devices = {each.device for each in tensors}
        if len(devices) > 1:  # as in PyTorch, one number on the host can join any
            devices = {t.device for t in tensors if t.ndim or t.device.type != "cpu"}
        if len(devices) > 1:
            where = " and ".join(sorted(map(str, devices)))
            raise DeviceError(f"the inputs are on different devices: {where}")
        if place is not None:
            devices = {torch.device(place)}
        device = devices.pop() if devices else torch.get_default_device()
        return Setting(device, bool(_is_traced()))

    def native_dtype(self, dtype: DType) -> Any:
        return getattr(torch, name_of(dtype))

    def own_dtype(self, dtype: Any) -> Any:
        return str(dtype)[len("torch.") :] if isinstance(dtype, torch.dtype) else dtype

    def constant(self, array: Array, device: Any) -> Any:
        dtype = self.native_dtype(array.dtype)
        if _is_exported() and not array.ndim and array.dtype != np.uint64:
            # `run_decompositions` loses a constant that a decomposition makes.
            return torch.full((), array.item(), dtype=dtype, device=device)
        made = torch.tensor(array.tolist(), dtype=dtype, device=device)
        return made if array.size else made.reshape(array.shape)

    def kept(self, array: Array, device: Any) -> Any:
        with torch.inference_mode(False), torch._C._DisableFuncTorch():
            return self.constant(array, device)

    def copy(self, tensor: Any) -> Any:
        return tensor.clone()

    def store(self, target: Any, value: Any) -> None:
        target.copy_(value)

    def read(self, tensor: Any) -> Any:
        if _is_traced() or torch._C._functorch.is_batchedtensor(tensor):
            raise TraceError(
                "an attribute must be known while PyTorch traces or maps; pass a "
                "number, or use an op that takes it as an input"
            )
        if self.is_dual_or_recorded([tensor]):
            raise GradientError(
                "an attribute gets no gradient, but this tensor requires one; detach() "
                "it, or use an op that takes it as an input"
            )
        return tensor.tolist()

    def symbol(self, value: Any) -> type | None:
        return _SYMBOLS.get(type(value))

    def kernel(self, op: Op) -> Kernel:
        return library.register(self, op)

    def apply(self, call: Call, tensors: Flat) -> Flat:
        if _is_exported() and not (_is_transformed() or any(map(_is_dual, tensors))):
            # Of a Function, a program would keep only the `detach` of its results.
            if not self.is_exported_whole(call.op):
                return call.forward(tensors)
            whole = library.register(self, call.op, declared=True)
            return call.flat(whole(arranged(tensors, call.inputs), call.attrs))
        # A batching rule cannot apply a Function, but a registered op needs none.
        if _is_in_rule() and type(call) is WithoutTangent:
            _tangent_refusal()(*tensors, call.problem)
            return call.forward(tensors)
        if not self.is_tracked(tensors) or (_is_in_rule() and self.is_kernel(call.op)):
            return call.forward(tensors)
        results: Flat = Declared.apply(call, *tensors)
        return results

    def is_kernel(self, op: Op) -> bool:
        return not (op.has_formula or self.mapper(op, ()))

    def is_exported_whole(self, op: Op) -> bool:
        """Whether `torch.export` gets one node for `op`, to keep its gradient."""
        if op.namespace.library == STANDARD:  # the rest declare their true gradient
            return op.qualified_name == "straight_through"
        return bool(op.backward and not (op.twin_of or op.view or self.is_kernel(op)))

    def is_tracked(self, tensors: Flat) -> bool:
        return _is_transformed() or self.is_dual_or_recorded(tensors) or _is_exported()

    def shielded(self, native: Native, source: Source) -> Native:
        kind = source.setting.device.type
        nodes = [step.node for step in source.program.schedule.steps]
        if not (torch.amp.is_autocast_available(kind) and any(map(self._casts, nodes))):
            return native

        def without_autocast(*arguments: Any) -> Any:
            if not torch.is_autocast_enabled(kind):
                return native(*arguments)
            with torch.autocast(kind, enabled=False):
                return native(*arguments)

        return without_autocast

    def _casts(self, node: Node) -> bool:
        """Whether autocast may touch a node. It narrows products, and widens halves."""
        name, inputs = node.op.qualified_name, metas_of_values(node.inputs)
        return (
            name == "matmul"
            or self.mapper(node.op, inputs) is not MAPPERS.get(name)
            or any(name_of(m.dtype) in ("float16", "bfloat16") for m in flatten(inputs))
        )

    def is_dual_or_recorded(self, tensors: Flat) -> bool:
        if torch.is_grad_enabled() and any([each.requires_grad for each in tensors]):
            return True
        return any(map(_is_dual, tensors))


def _is_dual(tensor: Any) -> bool:
    # Compiled code enters the one level there is without telling `forward_ad`.
    if torch._C._functorch.is_legacy_batchedtensor(tensor) or tensor.is_inference():
        return False
    if _is_exported() and forward_ad._current_level < 0:
        return False  # asking would leave a node in the program
    return forward_ad.unpack_dual(tensor, level=0).tangent is not None


@cache
def _tangent_refusal() -> Any:
    """An op, so that each level of `torch.func` shows it the tensor."""
    ops = library.ops_named(STANDARD)
    ops.define("refuse_tangent(Tensor x, str problem) -> ()")
    op = getattr(torch.ops, STANDARD).refuse_tangent.default

    def refuse(x: Any, problem: str) -> None:
        if _is_dual(x):
            raise GradientError(problem)
        with torch._C._AutoDispatchBelowAutograd():
            op(x, problem)

    ops.impl(op, refuse, "Autograd")
    ops.impl(op, lambda *_: None, "CompositeExplicitAutograd")
    torch.library.register_vmap(op, lambda _, __, *given: (op(*given), None), lib=ops)
    return op


def _is_exported() -> bool:
    return bool(torch.compiler.is_exporting())


def _is_in_rule() -> bool:
    """Whether `torch.func` has called us from inside the dispatcher."""
    key = torch._C.DispatchKey.FuncTorchDynamicLayerFrontMode
    return bool(torch._C._dispatch_tls_is_dispatch_key_excluded(key))


_SYMBOLS = {torch.SymInt: int, torch.SymFloat: float}
FRAMEWORK: Final = Torch()


_entries = Entries(FRAMEWORK)


# Dynamo leaves the call alone, and the later stages of a compilation trace it.
@torch.compiler.allow_in_graph
def call(name: str, *arguments: Any) -> Any:
    return _entries[name](*arguments)


def register(name: str) -> None:
    """Register the ops of a library that an exported program may name."""
    for op in (*ops_of(name).values(), find_op("straight_through")):
        if FRAMEWORK.is_kernel(op) and not (op.twin_of or op.random):
            library.register(FRAMEWORK, op)
        elif FRAMEWORK.is_exported_whole(op):
            library.register(FRAMEWORK, op, declared=True)
