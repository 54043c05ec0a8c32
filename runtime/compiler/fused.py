"""One eager op, compiled for the metas and attributes of one plan."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.eager import EXACT
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program, keep
from opwright.runtime.compiler.jit import Jitted
from opwright.runtime.compiler.lowering import decomposed, fuses, short_name
from opwright.runtime.core import plans
from opwright.runtime.core.backprop import conform
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tape import Bundle, Node, Pullback
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten
from opwright.runtime.core.trees import flatten_tree, unflatten_tree
from opwright.runtime.graph import nodes, running
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.runtime.compiler.gradients import Differentiable

_MOVES = ("assign", "concat", "slice_scatter", "index_get")


def _gains(program: Program, must_be_exact: bool) -> bool:
    """Whether all of it fuses, and it computes with something large."""
    working = [node for node in program.nodes if not node.op.view]
    names = {short_name(node.op) for node in working} - {"full"}
    if must_be_exact and not names <= EXACT:
        return False
    return all(map(fuses, program.nodes)) and any(
        short_name(node.op) not in _MOVES and value.meta.size >= plans.FUSED_FROM
        for node in working
        for value in node.reads()
    )


class FusedOp:
    def __init__(self, op: Op, inputs: Values, attrs: Values, is_exact: bool) -> None:
        self.op, self.is_exact = op, is_exact
        self.flat: Flat | None = None
        self._runs: dict[Any, Any] = {}
        self._pullbacks: dict[Any, Any] = {}
        node = nodes.Node(op, (), attrs, ())
        try:
            program = capture(
                lambda *x: running.compute(node, x, attrs), *metas_of(inputs)
            )
            self.structure = program.out_structure
            self.program = flat_program(program, program.inputs, program.outputs)
            if _gains(decomposed(self.program), False):
                self.flat = Flat(self.program, None)
        except (OpError, NotImplementedError):
            pass  # its formula needs values, or the usual path reports the fault

    @cached_property
    def _differentiable(self) -> Differentiable:
        from opwright.runtime.compiler.gradients import Differentiable

        return Differentiable(self.program, None)

    def _run_for(self, flat: Flat, arrays: list[Any]) -> Any:
        """None if some op was left out, since that might be this very op."""
        key = tuple([array.strides for array in arrays])
        if key not in self._runs:
            built = flat.built(arrays)
            steps = built.lowered.steps if isinstance(built, Executable) else ()
            is_whole = not any(isinstance(s, Call) and s.note for s in steps)
            run = flat.run_for(arrays, built) if is_whole else None
            return keep(self._runs, key, run, LAYOUTS_KEPT)
        return self._runs.get(key)

    def __call__(self, inputs: Values, derives: bool) -> Values | None:
        if self.flat is None:
            return None
        tensors = flatten(inputs)
        arrays = [tensor._data for tensor in tensors]
        run = self._run_for(self.flat, arrays)
        if run is None:
            return None
        results = (
            self._differentiable(tensors)
            if derives
            else self.flat.wrapped(run(*arrays))
        )
        outputs: Values = unflatten_tree(self.structure, results)
        return outputs

    def pull_back(
        self, usual: Pullback, node: Node, needs: Values, grad: Any, results: Values
    ) -> Values:
        """The declared gradient, on what it saved, as a compiled function."""
        is_bundle = type(grad) is Bundle
        positions = tuple(sorted(grad)) if is_bundle else ()
        seeds = [grad[position] for position in positions] if is_bundle else [grad]
        leaves, structure = flatten_tree((node.saved, results, seeds))
        tensors = [leaf for leaf in leaves if isinstance(leaf, TensorBase)]
        if any([tensor._key is None for tensor in tensors]):
            return usual(node, needs, grad, results)
        metas = tuple([parent and (parent.meta or True) for parent in needs])
        key = metas, positions, structure, tuple([tensor._meta for tensor in tensors])
        if key not in self._pullbacks:
            others = {
                at: x for at, x in enumerate(leaves) if not isinstance(x, TensorBase)
            }
            op, attrs, meta = node.op, node.attrs, node.meta
            wanted = tuple([Node(None, None, ()) if each else None for each in metas])

            def gradient(*lazy: Any) -> Values:
                saved, kept, given = unflatten_tree(structure, interleave(lazy, others))
                arrived = (
                    Bundle(zip(positions, given, strict=True))
                    if is_bundle
                    else given[0]
                )
                grads = usual(
                    Node(op, None, wanted, saved, kept, attrs, meta),
                    wanted,
                    arrived,
                    kept,
                )
                return tuple(map(self._fitted, grads, metas))

            program = decomposed(capture(gradient, *[t._meta for t in tensors]))
            function = (
                Jitted(gradient, None) if _gains(program, self.is_exact) else None
            )
            keep(self._pullbacks, key, function, LAYOUTS_KEPT)
        compiled = self._pullbacks.get(key)
        return compiled(*tensors) if compiled else usual(node, needs, grad, results)

    def _fitted(self, grad: Any, meta: Any) -> Any:
        """Undoing a broadcast is a sum, which joins the kernel unless that is exact."""
        if grad is None or meta is None:
            return None
        return grad if meta is True or self.is_exact else conform(grad, meta)
