"""One eager op, compiled for the metas and attributes of one plan."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.decomposition import decomposed, fuses, short_name
from opwright.runtime.compiler.eager import EXACT, MOVES
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program
from opwright.runtime.compiler.jit import Jitted
from opwright.runtime.compiler.targets import Runnable
from opwright.runtime.core.backprop import conform
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import Plan
from opwright.runtime.core.source import Source
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tape import Bundle, Node, Pullback, lease
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.graph import nodes, running
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.runtime.compiler.gradients import Differentiable


def _large_ops(program: Program, large: int) -> set[str]:
    """Those that work on so many elements, if all of a decomposed program fuses."""
    found = set()
    for node in program.nodes if all(map(fuses, program.nodes)) else ():
        name, values = short_name(node.op), flatten(node.outputs)
        values += [] if name in MOVES else node.reads()
        if any([value.meta.size >= large for value in values]):
            found.add("assign" if node.op.view else name)
    return found


def _is_whole(built: Runnable) -> bool:
    """No op may be left out, since that might be the very op that is being fused."""
    steps = built.lowered.steps if isinstance(built, Executable) else ()
    return not any(isinstance(step, Call) and step.note for step in steps)


def _whole_run(flat: Flat, arrays: list[Any]) -> Callable[..., Any] | None:
    built = flat.built(arrays)
    return flat.run_for(arrays, built) if _is_whole(built) else None


class FusedOp:
    def __init__(
        self, op: Op, plan: Plan, inputs: Values, attrs: Values, large: int
    ) -> None:
        self.op, self.plan, self.large = op, plan, large
        self.is_exact = op.qualified_name in EXACT
        self.gains = self.computes = False
        self._runs: dict[Any, Any] = {}  # by the strides of the inputs
        self._pullbacks: dict[Any, Any] = {}
        self._node = nodes.Node(op, (), attrs, ())
        try:
            program = capture(self._usual, *metas_of(inputs))
            self.structure = program.out_structure
            self.program = flat_program(program)
            lowered = decomposed(self.program)
        except (OpError, NotImplementedError):
            return  # its formula needs values, or the usual path reports the fault
        names = {short_name(each.op) for each in lowered.nodes if not each.op.view}
        self.is_exact = self.is_exact or (not op.kernels and names <= EXACT)
        self.computes = bool((large_ops := _large_ops(lowered, large)) - MOVES)
        self.gains = bool(large_ops) if self.is_exact else self.computes
        self.flat = Flat(self.program, None)
        self._is_flat = self.structure == self.program.out_structure

    def _usual(self, *inputs: Any) -> Values:
        return running.compute(self._node, inputs, self._node.attrs)

    def __call__(self, inputs: Values) -> Values | None:
        if not self.gains:
            return None
        arrays = [tensor._data for tensor in flatten(inputs)]
        run = self._run_for(inputs, arrays)
        return run and self._arranged(self.flat.wrapped(run(*arrays)))

    def recorded(self, inputs: Values) -> Values | None:
        """As one node of the graph, whose gradient is derived from the formula."""
        if not self.computes or self._differentiable is None:
            return None
        return self._arranged(self._differentiable(flatten(inputs)))

    def _arranged(self, results: list[Tensor]) -> Values:
        return (
            tuple(results) if self._is_flat else unflatten_tree(self.structure, results)
        )

    @cached_property
    def _differentiable(self) -> Differentiable | None:
        from opwright.runtime.compiler.gradients import Differentiable

        built = self.flat.built([None] * len(self.program.inputs))
        return Differentiable(self.program, None, lease) if _is_whole(built) else None

    def _run_for(self, inputs: Values, arrays: list[Any]) -> Any:
        key = tuple([array.strides for array in arrays])
        if key in self._runs:
            return self._runs.get(key)
        if not self.is_exact:
            return remember(
                self._runs, key, _whole_run(self.flat, arrays), LAYOUTS_KEPT
            )
        remember(self._runs, key, None, LAYOUTS_KEPT)  # so the next call is a usual one
        try:
            usual = self._usual(*map_tensors(lambda t: wrap(t._data, t._meta), inputs))
        except OpError:
            self._runs.pop(key, None)
            return None
        run = self._runs[key] = _whole_run(self._laid_out_like(flatten(usual)), arrays)
        if run:
            self._offer(inputs)
        return run

    def _laid_out_like(self, usual: list[Tensor]) -> Flat:
        """A sum of the result rounds by its layout, which must thus stay as it was."""

        def ordered(out: Tensor, like: Tensor) -> Tensor:
            order = sorted(range(out.ndim), key=lambda at: -abs(like._data.strides[at]))
            turned = out.transpose(order)
            dense = turned.reshape([-1]).reshape(turned.shape)
            return dense.transpose([order.index(at) for at in range(out.ndim)])

        def run(*given: Tensor) -> list[Tensor]:
            return list(map(ordered, self.program.run(list(given), {}), usual))

        program = capture(run, *[value.meta for value in self.program.inputs])
        return Flat(flat_program(program), None)

    def _offer(self, inputs: Values) -> None:
        """Let the wrapper run the kernel itself. A layout that is new makes it fail."""
        op, source = self.op, Source()
        if op.takes_lists or len(op.outputs) > 1 or op.outputs[0].is_list:
            return
        if all([op.attrs[at].keyed for at in op.per_call]):
            names = [f"x{at}" for at in range(len(inputs) + len(op.per_call))]
            given = [x for x, t in zip(names, inputs, strict=False) if t is not None]
            key = "".join(f"{name}.strides, " for name in given)
            run = f"{source.value(self._runs)}[({key})]"
            source.lines.append(f"return {run}({', '.join(given)})[0]")
            self.plan.publish(op, source.function(", ".join(names)), self.flat.metas[0])

    def pull_back(
        self, usual: Pullback, node: Node, needs: Values, grad: Any, results: Values
    ) -> Values:
        """The declared gradient, on what it saved, as a compiled function."""
        positions = tuple(sorted(grad)) if type(grad) is Bundle else None
        seeds = [grad] if positions is None else [grad[at] for at in positions]
        held = flatten((*node.saved, *results, *seeds))
        tensors = [each for each in held if type(each) is Tensor]
        keys = [tensor._key for tensor in tensors]
        if None in keys:
            return usual(node, needs, grad, results)
        metas = tuple([parent and (parent.meta or True) for parent in needs])
        key = metas, positions, *map(type, held), *keys
        if key not in self._pullbacks:
            gradient = _of_tensors(usual, node, metas, positions, results)
            program = decomposed(capture(gradient, *keys))
            gains = _large_ops(program, self.large) - MOVES
            function = Jitted(gradient, None) if gains else None
            remember(self._pullbacks, key, function, LAYOUTS_KEPT)
        compiled = self._pullbacks.get(key)
        return compiled(*tensors) if compiled else usual(node, needs, grad, results)


def _of_tensors(
    usual: Pullback, node: Node, metas: Values, positions: Any, results: Values
) -> Callable[..., Values]:
    """A pullback as a function of the saved tensors and the gradients that arrive.

    `metas` has that of each gradient that is needed, or True for a list of them.
    """
    op, attrs, meta = node.op, node.attrs, node.meta
    wanted = tuple([Node(None, None, ()) if each else None for each in metas])
    blanks = [
        map_tensors(lambda x: ... if type(x) is Tensor else x, values)
        for values in (node.saved, results)
    ]

    def fitted(grad: Any, meta: Any) -> Any:
        """Undoing a broadcast is a sum, which joins the kernel."""
        if grad is None or meta is None:
            return None
        return grad if meta is True else conform(grad, meta)

    def gradient(*tensors: Tensor) -> Values:
        given = iter(tensors)
        saved, kept = [
            map_tensors(lambda x: next(given) if x is ... else x, values)
            for values in blanks
        ]
        arrived = (
            next(given)
            if positions is None
            else Bundle(zip(positions, given, strict=True))
        )
        twin = Node(op, None, wanted, saved, kept, attrs, meta)
        return tuple(map(fitted, usual(twin, wanted, arrived, kept), metas))

    return gradient
