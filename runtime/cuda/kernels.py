"""The kernels that a GPU needs of its own."""

from __future__ import annotations

from opwright.runtime.core.backends import Array, ArrayModule, transfer
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.registry import register_kernel


@register_kernel("copy_to", backend="cuda", host=(), fresh=True, override=True)
def copy_to(xp: ArrayModule, x: Array, *, out: TensorMeta, **_: object) -> Array:
    """The spec's kernel would go from one GPU to another by way of the host."""
    return transfer(x, out.device)
