"""Calls of a small formula whose gradient follows from the ops in it.

At first each of those ops is recorded. Once such calls repeat, the formula is one node:
it is staged, and so is its backward pass, which computes again what it needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backprop import propagate
from opwright.runtime.core.capturing import captured_by, capturing
from opwright.runtime.core.formulas import gated, metas_of, pass_on, run_formula
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.runners import Runner
from opwright.runtime.core.staging import STAGED_AFTER, stage
from opwright.runtime.core.storage import alias, wrap
from opwright.runtime.core.tape import (
    Bundle,
    Leaf,
    Node,
    Parents,
    attach,
    grad_mode,
    recording,
)
from opwright.runtime.core.tracing import ambient, arranged, flatten

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class Derived:
    """For one plan, and one choice of the inputs that require a gradient."""

    def __init__(self, op: Op, call: Resolved, inputs: Values) -> None:
        self.op, self.call = op, call
        self.metas = metas_of(inputs)
        self.calls = 0
        self.forward: Runner | None = None
        self.constants: list[int] = []  # the outputs that no gradient flows through
        self.is_freed = False  # by a backward pass, as it would be op by op
        # By the outputs and inputs concerned.
        self.backward: dict[Any, Runner | None] = {}

    def __call__(
        self, inputs: Values, arguments: list[Any], parents: Parents
    ) -> Values:
        if (forward := self.forward) and (len(parents) == 1 or _are_apart(inputs)):
            arrays = flatten(arguments[: len(inputs)])
            # Copies, since later writes to an input may be allowed.
            copies = tuple([array.copy("K") for array in arrays])
            if [a.strides for a in arrays] == [a.strides for a in copies]:
                outputs = forward.launch(arguments)
                saved, kept = (copies, ()) if self.is_freed else ((), copies)
                node = Node(self.op, self._pull_back, parents, saved, (), kept)
                attach(self.op, node, outputs)
                for at in self.constants:
                    flatten(outputs)[at]._node = None
                return outputs
        outputs = run_formula(self.op, gated(inputs, self._pass_on), self.call)
        self.calls += 1
        if self.calls == STAGED_AFTER:
            self._stage_forward(parents)
        return outputs

    def _stage_forward(self, parents: Parents) -> None:
        leaves = self._leaves(parents)
        results: list[Any] = []

        def formula(*inputs: Any) -> Values:
            tracked = self._inputs(flatten(inputs), leaves)
            results.extend(run_formula(self.op, tracked, self.call))
            return tuple(results)

        runner, is_pure = stage(formula, self.metas)
        if not is_pure:
            return
        pairs = zip(self.op.outputs, results, strict=True)
        visible = _nodes([value for out, value in pairs if not out.intermediate])
        # One node has no gradient of one output by another, which may be asked for.
        if not _are_linked(visible):
            self.is_freed = _is_always_freed(visible, set(filter(None, leaves)))
            self.constants = [n for n, t in enumerate(flatten(results)) if not t._node]
            self.forward = runner

    def _pass_on(self, *arguments: Any) -> Values:
        if recording():
            self._give_up()
        return pass_on(*arguments)

    def _give_up(self) -> None:
        """Go op by op from now on, for a backward pass that cannot be staged.

        Computing again would cost time, and a higher derivative would round otherwise.
        """
        self.forward, self.calls = None, STAGED_AFTER

    def _pull_back(self, node: Node, needs: Parents, grad: Any, _: Values) -> Values:
        if recording():
            self._give_up()
        arrays = node.saved or node.attrs
        arrived = grad if type(grad) is Bundle else {(0, 0): grad}
        data = [each._data for each in arrived.values() if each._key]
        if recording() or capturing() or ambient.get() or len(data) < len(arrived):
            return self._by_ops(arrays, node.parents, needs, arrived)
        key = (*arrived, *[each is None for each in needs])
        if key not in self.backward:
            self._stage_backward(key, node.parents, needs, arrived)
        if runner := self.backward[key]:
            return runner.launch([*arrays, *data])
        return self._by_ops(arrays, node.parents, needs, arrived)

    def _stage_backward(
        self, key: Any, parents: Parents, needs: Parents, arrived: dict[Any, Tensor]
    ) -> None:
        def gradient(*variables: Tensor) -> Values:
            seeds = dict(zip(arrived, variables[len(parents) :], strict=True))
            inputs = self._inputs(variables[: len(parents)], self._leaves(parents))
            return self._gradients(inputs, needs, seeds)

        metas = (*flatten(self.metas), *[each._meta for each in arrived.values()])
        self.backward[key] = runner = stage(gradient, metas, prunes=True)[0]
        if runner is None:
            self._give_up()

    def _by_ops(
        self, arrays: Values, parents: Parents, needs: Parents, seeds: dict[Any, Tensor]
    ) -> Values:
        tensors = list(map(wrap, arrays, flatten(self.metas)))
        return self._gradients(self._inputs(tensors, parents), needs, seeds)

    def _gradients(
        self, inputs: Values, needs: Parents, seeds: dict[Any, Tensor]
    ) -> Values:
        with grad_mode(True), captured_by(None):
            inputs = gated(inputs)
            outputs = run_formula(self.op, inputs, self.call)
        pending = {flatten([outputs[at]])[n]._node: g for (at, n), g in seeds.items()}
        pairs = zip(flatten(inputs), needs, strict=True)
        gates = [need and tensor._node for tensor, need in pairs]
        found = propagate(pending, set(filter(None, gates)), True, recording())
        return tuple([std.assign(found[g]) if g in found else None for g in gates])

    def _inputs(self, tensors: Sequence[Tensor], nodes: Parents) -> Values:
        """The formula's inputs, from one list of their tensors and one of their nodes."""
        aliases = list(map(alias, tensors))
        for tensor, node in zip(aliases, nodes, strict=True):
            tensor._node = node
        return arranged(aliases, self.metas)

    def _leaves(self, parents: Parents) -> Parents:
        pairs = zip(parents, flatten(self.metas), strict=True)
        return tuple([parent and Leaf(meta) for parent, meta in pairs])


def _are_apart(inputs: Values) -> bool:
    """If not, their copies may round otherwise: BLAS knows `x @ x.T` when it sees it."""
    held = [id(tensor._storage or tensor) for tensor in flatten(inputs)]
    return len(set(held)) == len(held)


def _nodes(values: Sequence[Any]) -> list[Node]:
    return [tensor._node for tensor in flatten(values) if tensor._node]


def _below(root: Node) -> set[Node]:
    """The nodes that a gradient reaches from `root`, and itself."""
    seen, stack = {root}, [root]
    while stack:
        new = set(filter(None, stack.pop().parents)) - seen
        seen |= new
        stack += new
    return seen


def _are_linked(roots: list[Node]) -> bool:
    return any([len(_below(root).intersection(roots)) > 1 for root in roots])


def _is_always_freed(roots: list[Node], leaves: set[Node]) -> bool:
    """Whether a node with saved data lies between every root and every leaf.

    If not, one backward pass may leave all that another needs.
    """
    shared = set.intersection(*map(_below, roots)) if roots else ()
    return any(leaves <= _below(node) for node in shared if node.saved or node.results)
