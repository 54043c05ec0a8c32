"""Fused kernels for eager ops on large tensors, and for their gradients.

Two equal calls must give equal bits. So an op whose fused kernel may round otherwise
than NumPy does is fused from its first call. One that is exact either way waits until
it has been called often enough to repay compiling, and loads nothing before then.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from opwright.runtime.core.attributes import exact
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import has_registered_kernel
from opwright.runtime.core.tape import Node, Pullback, recording
from opwright.runtime.core.tracing import ambient

if TYPE_CHECKING:
    from opwright.runtime.compiler.fused import FusedOp

REPAID_AFTER: Final = 32  # calls
VALUES_KEPT: Final = 8  # of attributes that are taken anew on each call
# The primitives that gain from a kernel of their own.
EXACT: Final = frozenset(
    """add subtract multiply divide neg abs sign sqrt maximum minimum where cast floor rint
    equal not_equal less_than less_equal bitwise_and bitwise_or bitwise_xor bitwise_not
    copysign remainder floor_divide nextafter""".split()
)
ROUNDED: Final = frozenset(
    """exp expm1 log log1p tanh erf erfc sin cos elementwise_pow sum max min
    lgamma digamma polygamma erfinv i0 i1 i0e i1e""".split()
)


def fusion_for(op: Op) -> Fusion | None:
    """For a plan whose tensors are large, if its op may gain."""
    is_primitive = op.qualified_name in EXACT or op.qualified_name in ROUNDED
    if op.view or op.random or not op.inputs or has_registered_kernel(op):
        return None
    return Fusion(op) if op.has_formula or is_primitive else None


class Fusion:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.is_exact = op.qualified_name in EXACT
        self.calls = 0
        self._fused: dict[Any, FusedOp] = {}

    def __call__(self, inputs: Values, attrs: Values, derives: bool) -> Values | None:
        """The outputs, or None to run as usual. With `derives`, they are recorded."""
        self.calls += 1
        if self.is_exact and self.calls <= REPAID_AFTER:
            return None
        key = tuple([exact(attrs[at]) for at in self.op.per_call])
        if key not in self._fused:
            # A value that is new on every call would be captured on every call.
            if len(self._fused) >= VALUES_KEPT:
                return None
            from opwright.runtime.compiler.fused import FusedOp

            self._fused[key] = FusedOp(self.op, inputs, attrs, self.is_exact)
        return self._fused[key](inputs, derives)

    def pullback(self, node: Node, attrs: Values) -> Pullback | None:
        """What stands for the declared gradient of a call that was fused."""
        fused = self._fused[tuple([exact(attrs[at]) for at in self.op.per_call])]
        return node.pullback and partial(_either, node.pullback, fused.pull_back)


def _either(
    usual: Pullback, fused: Callable[..., Values], node: Node, *arguments: Any
) -> Values:
    if recording() or ambient.get():  # this pass is itself differentiated or traced
        return usual(node, *arguments)
    return fused(usual, node, *arguments)
