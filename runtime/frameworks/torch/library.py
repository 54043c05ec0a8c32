"""Kernel ops, registered with `torch.library` as `torch.ops.LIBRARY.NAME`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import as_dtype
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.frameworks.calls import Call
from opwright.runtime.frameworks.framework import Kernel
from opwright.runtime.frameworks.kernels import refuse_random, run_kernel
from opwright.runtime.frameworks.torch.autograd import Dispatched, dispatched

if TYPE_CHECKING:
    from opwright.runtime.frameworks.torch.framework import Torch

_TYPES = {
    "int": "SymInt",
    "int[]": "SymInt[]",
    "IntArray": "SymInt[]",
    "DataType": "ScalarType?",
    "Place": "str?",
}
# For an exported program that will not be differentiated: each op that is kept whole
# for the sake of its gradient, as native ops.
DECOMPOSITIONS: dict[Any, Any] = {}


@cache
def ops_named(name: str) -> Any:
    return torch.library.Library(name, "FRAGMENT")


def _schema(op: Op, name: str) -> str:
    def tensor(p: Any) -> str:
        return "Tensor[]" if p.is_list else "Tensor?" if p.optional else "Tensor"

    inputs = [f"{tensor(p)} {p.name}" for p in op.inputs]
    attrs = [f"{_TYPES.get(a.type, a.type)} {a.name}" for a in op.attrs]
    outputs = ", ".join(map(tensor, op.outputs))
    return f"{name}({', '.join(inputs + attrs)}) -> ({outputs})"


def lent(tensor: Any) -> Array:
    """The memory of a tensor, or a copy if it is not on the host."""
    tensor = tensor.detach().resolve_conj().resolve_neg().cpu()
    if tensor.dtype == torch.bfloat16:  # NumPy's DLPack lacks it
        return np.from_dlpack(tensor.view(torch.int16)).view(as_dtype("bfloat16"))
    return np.from_dlpack(tensor)


def taken(array: Array, device: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return taken(array.view(np.int16), device).view(torch.bfloat16).detach()
    if not array.size:  # NumPy gives it other strides than PyTorch would
        return torch.from_dlpack(array).new_empty(array.shape, device=device)
    return torch.from_dlpack(array).to(device)


@cache
def register(framework: Torch, op: Op, *, declared: bool = False) -> Kernel:
    """With `declared`, it is `NAME.declared`: native ops under the spec's gradient."""
    if not declared:
        refuse_random(op, "torch")
    count, library = len(op.inputs), ops_named(op.namespace.library)

    def own(value: Any) -> Any:
        is_dtype = isinstance(value, torch.dtype)
        return as_dtype(framework.own_dtype(value)) if is_dtype else value

    def split(arguments: Values) -> tuple[Values, Values]:
        attrs = [tuple(v) if isinstance(v, list) else v for v in arguments[count:]]
        return _with_absences(op.inputs, arguments), tuple(map(own, attrs))

    def joined(outputs: Values) -> Any:
        outputs = _without_absences(op.outputs, outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def device_of(inputs: Values) -> Any:
        return framework.setting(flatten(inputs), None).device

    def kernel(inputs: Values, attrs: Values) -> Values:
        native = [
            framework.native_dtype(a) if isinstance(a, np.dtype) else a for a in attrs
        ]
        results = overload(*_without_absences(op.inputs, inputs), *native)
        return _with_absences(
            op.outputs, (results,) if len(op.outputs) == 1 else results
        )

    def compute(*arguments: Any) -> Any:
        inputs, attrs = split(arguments)
        arrays = run_kernel(op, map_tensors(lent, inputs), attrs)
        return joined(map_tensors(lambda a: taken(a, device_of(inputs)), arrays))

    def fake(*arguments: Any) -> Any:
        inputs, attrs = split(arguments)
        results = framework.infer(op, inputs, attrs, _new_size)
        return joined(
            map_tensors(
                lambda out: torch.empty(out.shape, dtype=out.dtype, device=out.device),
                results,
            )
        )

    def autograd(*arguments: Any) -> Any:
        inputs, attrs = split(arguments)
        if framework.is_dual_or_recorded(flatten(inputs)):
            call = Dispatched.of(framework, op, inputs, attrs)
            call.kernel = kernel
            return joined(dispatched(call, flatten(inputs)))
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)

    def batched(_: Any, axes: Values, *arguments: Any) -> Any:
        inputs, attrs = split(arguments)
        call = Call.of(framework, op, inputs, attrs)
        flat = [
            axis
            for given, each in zip(inputs, axes, strict=False)
            if given is not None
            for axis in (each if isinstance(given, list) else [each])
        ]
        results = call.batched(flatten(inputs), flat)
        outputs = arranged(results, call.outputs)
        return joined(outputs), joined(map_tensors(lambda _: 0, outputs))

    def native(*arguments: Any) -> Any:
        inputs, attrs = split(arguments)
        call = Call.of(framework, op, inputs, attrs)
        results = [each.contiguous() for each in call.forward(flatten(inputs))]
        return joined(arranged(results, call.outputs))

    name = f"{op.name}.declared" if declared else op.name
    tags = [torch.Tag.nondeterministic_seeded] * op.random
    library.define(_schema(op, name), tags=[torch.Tag.pt2_compliant_tag, *tags])
    packet = getattr(getattr(torch.ops, op.namespace.library), op.name)
    overload = packet.declared if declared else packet.default
    if declared:
        DECOMPOSITIONS[overload] = native
    library.impl(name, native if declared else compute, "CompositeExplicitAutograd")
    library.impl(name, autograd, "Autograd")
    torch.library.register_fake(overload, fake, lib=library)
    torch.library.register_vmap(overload, batched, lib=library)
    return kernel


def _new_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _without_absences(params: Any, values: Values) -> Values:
    """A schema has no optional list, so an empty one stands for it."""
    pairs = zip(params, values, strict=True)
    return tuple([[] if p.is_list and v is None else v for p, v in pairs])


def _with_absences(params: Any, values: Values) -> Values:
    return tuple(
        [
            (list(v) or (None if p.optional else [])) if p.is_list else v
            for p, v in zip(params, values, strict=False)
        ]
    )
