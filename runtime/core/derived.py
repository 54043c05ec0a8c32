"""Calls of a formula whose gradient follows from the ops in it.

At first each of those ops is recorded. Once small calls repeat, a call is one node: the
formula is staged, and so is its backward pass, which computes again what it needs. For
any other kind of pass, that node records the ops after all. No caller can tell which.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, cast

from opwright.runtime.core.backprop import released
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of, run_formula
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.library import std
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.recorded import (
    Seeds,
    Subgraph,
    below,
    gated,
    passed_on,
    roots_of,
    run_recorded,
)
from opwright.runtime.core.runners import Runner
from opwright.runtime.core.staging import STAGED_AFTER, Staging, is_observed, stage
from opwright.runtime.core.storage import alias, tick, wrap
from opwright.runtime.core.tape import (
    Bundle,
    Composite,
    Leaf,
    Node,
    Parents,
    attach,
    grad_mode,
    zeros,
)
from opwright.runtime.core.tracing import Trace, ambient, arranged, flatten

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_RESTING: Final = 256  # calls that go op by op, after one whose staging was in vain
_by_order = attrgetter("order")


class _Redrawn(Trace):
    """Gives each random op in turn the outputs that it had in the forward pass."""

    def __init__(self, draws: Values) -> None:
        super().__init__()
        self.draws = iter(draws)

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        return tuple(next(self.draws))


class Derived:
    """For one plan, and one choice of the inputs that require a gradient."""

    def __init__(self, op: Op, call: Resolved, inputs: Values) -> None:
        self.op, self.call = op, call
        self.metas = metas_of(inputs)
        self.wait = STAGED_AFTER  # calls that are still to go op by op
        self.forward: Runner | None = None
        self.draws: Values = ()  # metas; `forward` gives them after the outputs
        self.constants: list[int] = []  # the outputs that no gradient flows through
        self.freed: Op | None = None  # an op whose saved data every pass needs
        # By the outputs and inputs concerned.
        self.backward: dict[Any, Runner | None] = {}

    def __call__(
        self, inputs: Values, arguments: list[Any], parents: Parents
    ) -> Values:
        if self.wait <= 0 and self.forward:
            if outputs := self._as_one_node(self.forward, inputs, arguments, parents):
                return outputs
        outputs = run_recorded(self.op, gated(inputs), self.call)
        self.wait -= 1
        if self.wait == 0 and not self.forward:
            self._stage_forward(parents)
        return outputs

    def _as_one_node(
        self, forward: Runner, inputs: Values, arguments: list[Any], parents: Parents
    ) -> Values:
        """The outputs, unless the call has to go op by op."""
        if len(parents) > 1 and not _are_apart(inputs):
            return ()
        copies = []  # on so few elements, they cost less than leases
        for array in flatten(arguments[: len(inputs)]):
            copies.append(copy := array.copy("K"))
            if copy.strides != array.strides:
                return ()
        try:
            outputs = forward.launch(arguments)
        except OpError:
            return ()  # so that the error names the op that fails
        if self.draws:
            count = len(self.op.outputs)
            copies += [each._data for each in outputs[count:]]
            outputs = outputs[:count]
        node = _Call(None, passed_on, parents)
        node.derived, node.arrays, node.graph, node.spent = self, copies, None, None
        attach(self.op, node, outputs)
        for at in self.constants:
            flatten(outputs)[at]._node = None
        return outputs

    def _stage_forward(self, parents: Parents) -> None:
        leaves = self._leaves(parents)
        results: list[Any] = []

        def formula(*inputs: Any) -> Values:
            tracked = self._inputs(flatten(inputs), leaves)
            results.extend(run_formula(self.op, tracked, self.call))
            draws = cast(Staging, ambient.get()).draws
            self.draws = metas_of(tuple(draws))
            return (*results, *map(std.assign, flatten(draws)))

        runner, is_pure = stage(self.op, formula, self.metas)
        if is_pure:
            self.freed = _always_freed(list(roots_of(results).values()), leaves)
            self.constants = [n for n, t in enumerate(flatten(results)) if not t._node]
            self.forward = runner

    def stage_backward(
        self, parents: Parents, needs: Parents, seeds: Seeds
    ) -> Runner | None:
        """It takes the arrays of the inputs, of the draws, and then of the seeds."""
        kept = flatten(self.metas + self.draws)

        def gradient(*variables: Tensor) -> Values:
            inputs = variables[: len(parents)]
            staging = cast(Staging, ambient.get())
            staging.redrawn = self.redrawn(variables[len(parents) : len(kept)])
            graph = self.graph(inputs, self._leaves(parents), run_formula)
            staging.redrawn = None
            arrived = dict(zip(seeds, variables[len(kept) :], strict=True))
            return graph.pull_back(needs, arrived, True, False)

        metas = (*kept, *[each._meta for each in seeds.values()])
        return stage(self.op, gradient, metas, prunes=True)[0]

    def redrawn(self, draws: Sequence[Tensor]) -> Trace:
        return _Redrawn(arranged(draws, self.draws))

    def graph(self, tensors: Sequence[Tensor], parents: Parents, run: Any) -> Subgraph:
        with grad_mode(True), captured_by(None):
            inputs = gated(self._inputs(tensors, parents))
            outputs = run(self.op, inputs, self.call)
        return Subgraph(roots_of(outputs), tuple([t._node for t in flatten(inputs)]))

    def _inputs(self, tensors: Sequence[Tensor], nodes: Parents) -> Values:
        """The formula's inputs, from one list of their tensors and one of their nodes."""
        aliases = list(map(alias, tensors))
        for tensor, node in zip(aliases, nodes, strict=True):
            tensor._node = node
        return arranged(aliases, self.metas)

    def _leaves(self, parents: Parents) -> Parents:
        pairs = zip(parents, flatten(self.metas), strict=True)
        return tuple([parent and Leaf(meta) for parent, meta in pairs])


class _Call(Composite):
    """A staged call. Once it has a graph, the roots of that follow its own parents."""

    __slots__ = ("arrays", "derived", "graph", "spent")
    derived: Derived
    arrays: list[Any]  # copies of the inputs, and of the draws
    graph: Subgraph | None
    spent: tuple[Parents, Values] | None  # of a staged pass that did not retain

    def pull_back(self, needs: Parents, grad: Any, retain: bool, again: bool) -> Values:
        seeds = grad if type(grad) is Bundle else {(0, 0): grad}
        if graph := self.graph:
            if any(needs[len(graph.gates) :]):  # this pass has seen the graph
                return (*[None] * len(graph.gates), *map(seeds.get, graph.roots))
        elif not (self.spent or again or is_observed()):
            if grads := self._staged(needs, seeds, retain):
                return grads
        return (graph or self.unfold()).pull_back(needs, seeds, retain, again)

    def _staged(self, needs: Parents, seeds: Seeds, retain: bool) -> Values:
        derived = self.derived
        data = [each._data for each in seeds.values() if each._key]
        if len(data) < len(seeds):
            return ()
        key = (*seeds, *[each is None for each in needs])
        if key not in derived.backward:
            derived.backward[key] = derived.stage_backward(self.parents, needs, seeds)
        try:
            runner = derived.backward[key]
            grads = runner.launch(self.arrays + data) if runner else ()
        except OpError:
            return ()  # so that the error names the op that fails
        if grads and not retain:
            if derived.freed:
                self.op, self.pullback, self.arrays = derived.freed, released, []
            else:
                self.spent = needs, tuple(seeds)
        return grads

    def unfold(self) -> Subgraph:
        """Record the ops of the formula, as if that had been done in the call."""
        derived, start = self.derived, tick()
        derived.wait = _RESTING
        tensors = list(map(wrap, self.arrays, flatten(derived.metas + derived.draws)))
        count = len(flatten(derived.metas))
        with derived.redrawn(tensors[count:]).as_ambient():
            graph = derived.graph(tensors[:count], self.parents[:count], run_recorded)
            for node in below(graph.roots.values(), start):
                if type(node) is _Call:
                    node.unfold()
            # They take the place in time that is just before this node's.
            nodes = sorted(below(graph.roots.values(), start), key=_by_order)
            for at, node in enumerate(nodes):
                node.order = self.order - (len(nodes) - at) / (len(nodes) + 1)
            if self.spent:
                self._spend(graph, *self.spent)
        self.graph = graph
        self.parents = (*self.parents[:count], *graph.roots.values())
        return graph

    def _spend(self, graph: Subgraph, needs: Parents, positions: Values) -> None:
        """Free what the staged pass would have freed."""
        with grad_mode(False), captured_by(None):
            metas: Any = {at: graph.roots[at].meta for at in positions}
            seeds = {at: zeros(meta) for at, meta in metas.items()}
            graph.pull_back(needs, seeds, False, False)


def _are_apart(inputs: Values) -> bool:
    """If not, their copies may round otherwise: BLAS knows `x @ x.T` when it sees it."""
    held = [id(tensor._storage or tensor) for tensor in flatten(inputs)]
    return len(set(held)) == len(held)


def _always_freed(roots: list[Node], leaves: Parents) -> Op | None:
    """The last op that saved data, if every pass has to go through it."""
    savers = [node for node in below(roots) if node.saved or node.results]
    last = max(savers, key=_by_order, default=None)
    if last and all([last in below([root]) for root in roots]):
        return last.op if below([last]).issuperset(filter(None, leaves)) else None
    return None
