"""The declared gradient of a fused eager op, compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.captures import captured
from opwright.runtime.compiler.flat import LAYOUTS_KEPT
from opwright.runtime.compiler.rows import compiled, modelled
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.pullbacks import pulled
from opwright.runtime.core.tape import Bundle, Node, Pullback
from opwright.runtime.core.tracing import flatten, map_tensors


class Declared:
    """The declared gradient of the calls that `key` names, on what it saved."""

    def __init__(self, key: Any, op: Op, large: int) -> None:
        self.key, self.op, self.large = key, op, large
        self._functions: dict[Any, Any] = {}

    def __call__(
        self, usual: Pullback, node: Node, needs: Values, grad: Any, results: Values
    ) -> Values:
        positions = tuple(sorted(grad)) if type(grad) is Bundle else None
        seeds = [grad] if positions is None else [grad[at] for at in positions]
        held = flatten((*node.saved, *results, *seeds))
        tensors = [each for each in held if type(each) is Tensor]
        keys = [tensor._key for tensor in tensors]
        if None in keys:
            return usual(node, needs, grad, results)
        metas = tuple([parent and (parent.meta or True) for parent in needs])
        key = metas, positions, *map(type, held), *keys
        function = self._functions.get(key, ...)
        if function is ...:
            state = node.saved, results, node.attrs, (node.meta,), metas, tuple(seeds)
            function = self._compiled(usual, positions, state)
            remember(self._functions, key, function, LAYOUTS_KEPT)
        return function(tensors) if function else usual(node, needs, grad, results)

    def _compiled(
        self, usual: Pullback, positions: Any, state: tuple[Values, ...]
    ) -> Callable[[list[Tensor]], Values] | None:
        """A pullback as a function of the tensors in `state`, if it gains.

        The metas in `state` are arguments of its capture too, since they hold sizes.
        """
        leaves = [x for part in state for x in flatten(part)]
        metas = [x._meta for x in leaves if type(x) is Tensor]
        hollow = [x for x in leaves if type(x) is TensorMeta]
        count, kinds = len(metas), (Tensor, TensorMeta)
        blanks = [
            map_tensors(lambda x: type(x) if type(x) in kinds else x, part)
            for part in state
        ]

        def gradient(*given: Tensor) -> Values:
            items = {Tensor: iter(given), TensorMeta: iter(metas_of(given[count:]))}
            filled = [
                map_tensors(lambda x: next(items[x]) if type(x) is type else x, part)
                for part in blanks
            ]
            return self._pulled(usual, positions, *filled)

        key = self.key, positions, repr(blanks)
        metas, rows = modelled(key, gradient, metas + hollow)
        found = captured(key, gradient, metas, self.large, len(hollow))
        if not found.computes:
            return None
        flat = compiled(found.program, rows)
        return lambda tensors: found.arranged(flat(tensors))

    def _pulled(self, usual: Pullback, positions: Any, *state: Values) -> Values:
        """`metas` has that of each gradient that is needed, or True for a list of them."""
        saved, results, attrs, [own], metas, seeds = state
        wanted = tuple(
            [m and Node(None, None, (), meta=None if m is True else m) for m in metas]
        )
        twin = Node(self.op, usual, wanted, saved, results, attrs, own)
        return pulled(twin, positions, seeds)
