"""When an eager op on large tensors uses a fused kernel.

Two equal calls must give equal bits. So an op whose fused kernel may round otherwise
than NumPy does is fused from its first call, if it is large enough for its cost. One
that is exact either way waits until its calls have repaid compiling, and loads nothing
before then. An op's spec says which it is, under `fusion`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Final

from opwright.runtime.core.dtypes import is_half
from opwright.runtime.core.keys import exact
from opwright.runtime.core.library import loaded_ops
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import has_registered_kernel
from opwright.runtime.core.tape import Node, Pullback, recording
from opwright.runtime.core.tracing import ambient, flatten

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.compiler.fused import FusedOp
    from opwright.runtime.core.meta import TensorMeta
    from opwright.runtime.core.plans import Plan

# Work is counted in elements, and each of a slow op counts as `SLOWNESS`.
FUSED_FROM: Final = 2**15  # the work of a call; with less, fusing saves microseconds
REPAID_AFTER: Final = 2**24  # the work of the calls so far
LEAST_CALLS: Final = 4  # that repay, however large they are
SLOWNESS: Final = 8
SHORT_ROW: Final = 16  # elements
VALUES_KEPT: Final = 8  # of attributes that are taken anew on each call


def fusion_for(op: Op, plan: Plan) -> Fusion | None:
    """If the calls of `plan` may gain."""
    if op.view or op.random or op.fusion == "never" or has_registered_kernel(op):
        return None
    if not (op.fusion or (op.has_formula and op.inputs)):
        return None
    metas = flatten(plan.call.inputs + plan.outputs)
    size = max([meta.size for meta in metas if not meta.symbolic], default=0)
    if size * SLOWNESS < FUSED_FROM:
        return None
    is_slow = _is_slow(op) or (op.fusion != "moves" and _are_slow(op, metas, size))
    cost = SLOWNESS if is_slow else 1
    if size * cost < FUSED_FROM:
        return None
    return Fusion(op, plan, size * cost, FUSED_FROM // cost)


@cache
def _is_slow(op: Op) -> bool:
    """Whether it, or an op that its formula names, takes one element at a time.

    Where a wrong guess would cost a first call its compiling, only a sure sign counts.
    """
    named = op.formula.__code__.co_names if op.has_formula else ()
    slow = [each for each in loaded_ops() if each.slow and each.name in named]
    return op.slow or any([op.is_exact or not each.is_exact for each in slow])


def _are_slow(op: Op, metas: list[TensorMeta], size: int) -> bool:
    """Whether NumPy is slow on tensors like these, of which the largest has `size`.

    It takes half types an element at a time, and a broadcast a row at a time. Short
    rows count only for an exact op, since any other would compile on its first call.
    """
    known = [meta for meta in metas if not meta.symbolic]
    shape = next(meta.shape for meta in known if meta.size == size)
    has_rows = any([1 < meta.size < size for meta in known])
    is_short = op.is_exact and has_rows and 1 < shape[-1] <= SHORT_ROW
    return is_short or any([is_half(meta.dtype) for meta in known])


def _calls_to_repay(work: int) -> int:
    return max(REPAID_AFTER // work, LEAST_CALLS)


class Fusion:
    """`work` is that of one call, and a tensor of `large` elements is worth fusing."""

    def __init__(self, op: Op, plan: Plan, work: int, large: int) -> None:
        self.op, self.plan, self.work, self.large = op, plan, work, large
        self.repaid_after = _calls_to_repay(work)
        self.is_exact = op.is_exact
        self.calls = 0
        self._fused: dict[Any, FusedOp] = {}

    def __call__(self, inputs: Values, attrs: Values, derives: bool) -> Values | None:
        """The outputs, or None to run as usual. With `derives`, they are recorded."""
        is_repaid = self.calls >= self.repaid_after
        self.calls += 1
        if self.is_exact and not (is_repaid or derives):
            return None
        if self._is_one_too_many(attrs):
            # A capture for each new value is dear, and needless where no bit changes.
            kept = list(self._fused.values())
            if not any([x.computes and (derives or not x.is_exact) for x in kept]):
                return None
        fused = self._for(inputs, attrs)
        if derives:
            return fused.recorded(inputs)
        return fused(inputs) if is_repaid or not fused.is_exact else None

    def overwrite(self, inputs: Values, attrs: Values, targets: list[Tensor]) -> bool:
        """Store the outputs straight in `targets`, which are inputs, if that gains."""
        self.calls += 1
        if self.calls <= self.repaid_after or self._is_one_too_many(attrs):
            return False
        return self._for(inputs, attrs).overwrite(flatten(inputs), targets)

    def pullback(self, node: Node, inputs: Values, attrs: Values) -> Pullback | None:
        """What stands for the declared gradient of a call that was fused."""
        fused = self._for(inputs, attrs)
        if fused.is_exact or not node.pullback:  # as in the calls that were not
            return node.pullback
        return partial(_either, node.pullback, fused.pull_back)

    def _for(self, inputs: Values, attrs: Values) -> FusedOp:
        fused = self._fused.get(key := self._key(attrs))
        if fused is None:
            from opwright.runtime.compiler.fused import FusedOp

            fused = FusedOp(self.op, self.plan, inputs, attrs, self.large)
            remember(self._fused, key, fused, VALUES_KEPT)
            self.repaid_after = _calls_to_repay(self.work * fused.passes)
            if not (fused.gains or self.op.per_call):  # nor will any later call
                self.plan.fusion = None
                if self.plan.runner:
                    self.plan.offer(self.op)
        return fused

    def _is_one_too_many(self, attrs: Values) -> bool:
        return len(self._fused) >= VALUES_KEPT and self._key(attrs) not in self._fused

    def _key(self, attrs: Values) -> Any:
        return self.op.per_call and tuple([exact(attrs[at]) for at in self.op.per_call])


def _either(
    usual: Pullback, fused: Callable[..., Values], node: Node, *arguments: Any
) -> Values:
    if recording() or ambient.get():  # this pass is itself differentiated or traced
        return usual(node, *arguments)
    return fused(usual, node, *arguments)
