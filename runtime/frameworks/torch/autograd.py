"""A call whose derivatives and batching come from its spec."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import arranged
from opwright.runtime.frameworks.calls import Call
from opwright.runtime.frameworks.framework import Kernel


class Declared(torch.autograd.Function):
    @staticmethod
    def forward(call: Call, *tensors: Any) -> tuple[Any, ...]:
        # Autograd would tie a result that is a view to a base that only we have seen.
        return tuple([each.detach() for each in call.forward(tensors)])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        call, *tensors = inputs
        ctx.call, ctx.count = call, len(tensors)
        tensors += output
        ctx.metas = [(each.shape, each.dtype, each.device) for each in tensors]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[t for t in output if not _is_inexact(t.dtype)])
        ctx.save_for_backward(*compress(tensors, call.read()))
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        call, saved = ctx.call, iter(ctx.saved_tensors)
        tensors = [
            next(saved) if is_read else _stand_in(*meta)
            for is_read, meta in zip(call.read(), ctx.metas, strict=True)
        ]
        needs = zip(ctx.needs_input_grad[1:], call.differentiable(), strict=True)
        wanted = [is_needed and can for is_needed, can in needs]
        count = ctx.count
        return None, *call.pull(tensors[:count], tensors[count:], wanted, grads)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        call, count = ctx.call, ctx.count
        given = zip(tangents, call.differentiable(), strict=True)
        # PyTorch turns forward mode off here, so an outer `jvp` would see a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = [
                forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors
            ]
            inputs, outputs = tensors[:count], tensors[count:]
            pushed = call.push(
                inputs, outputs, [t if can else None for t, can in given]
            )
            return tuple(
                torch.zeros_like(out) if t is None and _is_inexact(out.dtype) else t
                for t, out in zip(pushed, outputs, strict=True)
            )

    @staticmethod
    def vmap(_: Any, axes: Sequence[int | None], call: Call, *tensors: Any) -> Any:
        results = tuple(call.batched(tensors, axes[1:]))
        return results, (0,) * len(results)


class Dispatched(Call):
    """A call of a registered op."""

    kernel: Kernel


class _AtOneLevel(_SingleLevelFunction):
    """`Declared` inside the dispatcher, which takes `torch.func` one level at a time."""

    @staticmethod
    def forward(call: Dispatched, *tensors: Any) -> tuple[Any, ...]:
        with (
            torch.enable_grad(),  # for the levels below
            forward_ad._set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            inputs = arranged(tensors, call.inputs)
            return tuple(call.flat(call.kernel(inputs, call.attrs)))

    setup_context = staticmethod(Declared.setup_context)
    backward = staticmethod(Declared.backward)
    jvp = staticmethod(Declared.jvp)


def dispatched(call: Dispatched, tensors: Sequence[Any]) -> Values:
    """What the autograd kernel of a registered op returns."""
    with enable_single_level_autograd_function():
        return arranged(_AtOneLevel.apply(call, *tensors), call.outputs)


def _is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _stand_in(shape: Any, dtype: Any, device: Any) -> Any:
    """For a tensor of which the gradient knows only this much."""
    return torch.zeros((), dtype=dtype, device=device).expand(shape)
