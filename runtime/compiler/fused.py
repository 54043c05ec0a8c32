"""One eager op, compiled for the metas and attributes of one plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.decomposition import decomposed, fuses, short_name
from opwright.runtime.compiler.eager import EXACT, MOVES
from opwright.runtime.compiler.executable import Executable
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program
from opwright.runtime.compiler.gradients import Differentiable
from opwright.runtime.compiler.rows import FUNCTIONS_KEPT, compiled, modelled, resized
from opwright.runtime.compiler.shortening import Rows
from opwright.runtime.compiler.targets import Runnable
from opwright.runtime.core import library
from opwright.runtime.core.backprop import conform
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import Plan
from opwright.runtime.core.source import Source
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tape import Bundle, Node, Pullback
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.graph import nodes, running
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program
from opwright.runtime.transforms.derivatives import Taped

_captures: dict[Any, _Captured] = {}
library.listeners.append(_captures.clear)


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


class _Captured:
    """A function of tensors, and whether it gains. Calls with other rows may share it.

    Of the last `hollow` arguments it reads only the metas.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        metas: list[TensorMeta],
        large: int,
        hollow: int,
    ) -> None:
        self.whole = capture(function, *metas)
        self.program = flat_program(
            self.whole, self.whole.inputs[: len(metas) - hollow]
        )
        lowered = decomposed(self.program)
        self.names = {short_name(x.op) for x in lowered.nodes if not x.op.view}
        self.large_ops = _large_ops(lowered, large)
        self.computes = bool(self.large_ops - MOVES)
        self._is_flat = self.whole.out_structure == self.program.out_structure

    def arranged(self, results: list[Tensor]) -> Values:
        if self._is_flat and not self.whole.static_outputs:
            return tuple(results)
        leaves = interleave(results, self.whole.static_outputs)
        arranged: Values = unflatten_tree(self.whole.out_structure, leaves)
        return arranged

    @cached_property
    def differentiable(self) -> Differentiable | None:
        built = Flat(self.program, None).built([None] * len(self.program.inputs))
        return Differentiable(self.program, None) if _is_whole(built) else None


def _captured(
    key: Any,
    function: Callable[..., Any],
    metas: list[TensorMeta],
    large: int,
    hollow: int = 0,
) -> _Captured:
    found = _captures.get(key := (key, large, *metas))
    return found or remember(
        _captures, key, _Captured(function, metas, large, hollow), FUNCTIONS_KEPT
    )


class _Shortened(Differentiable):
    """What `model` has worked out, for the real rows."""

    def __init__(self, model: Differentiable, rows: Rows) -> None:
        vars(self).update(vars(model))
        self.model, self.rows, self._backwards = model, rows, {}
        self.program = resized(model.program, rows)
        self.forward = compiled(model.forward.program, rows)

    def _backward(self, wanted: Sequence[int], seeded: Sequence[int]) -> Any:
        known, key = self.model._backwards, (wanted, seeded)
        found = known.get(key) or remember(
            known, key, self.model._backward(*key), LAYOUTS_KEPT
        )
        return found._replace(function=compiled(found.function.program, self.rows))


class FusedOp:
    def __init__(
        self, op: Op, plan: Plan, inputs: Values, attrs: Values, large: int
    ) -> None:
        self.op, self.plan, self.large = op, plan, large
        self.is_exact = op.qualified_name in EXACT
        self.gains = self.computes = False
        self._runs: dict[Any, Any] = {}  # by the strides of the inputs
        self._pullbacks: dict[Any, Any] = {}
        self._node, self._metas = nodes.Node(op, (), attrs, ()), metas_of(inputs)
        arrangement = repr(map_tensors(lambda _: 0, inputs))
        self._key = op, nodes.attrs_key(attrs), arrangement
        metas, rows = modelled(self._key, self._usual, flatten(self._metas))
        try:
            self.captured = captured = _captured(self._key, self._usual, metas, large)
        except (OpError, NotImplementedError):
            return  # its formula needs values, or the usual path reports the fault
        self.is_exact = self.is_exact or (not op.kernels and captured.names <= EXACT)
        self.computes = captured.computes
        self.gains = bool(captured.large_ops) if self.is_exact else self.computes
        self.flat = compiled(captured.program, rows)

    def _usual(self, *tensors: Tensor) -> Values:
        inputs = arranged(tensors, self._metas)
        return running.compute(self._node, inputs, self._node.attrs)

    def _both_passes(self, *tensors: Tensor) -> list[Tensor | None]:
        varied = {at: x for at, x in enumerate(tensors) if x._meta.inexact}

        def run(varied: dict[int, Tensor]) -> list[Tensor]:
            return flatten(self._usual(*(dict(enumerate(tensors)) | varied).values()))

        taped = Taped(self.op.name, run, varied, False)
        return [*taped.outputs, *taped.pull(taped.outputs, retain=False)]

    def __call__(self, inputs: Values) -> Values | None:
        if not self.gains:
            return None
        arrays = [tensor._data for tensor in flatten(inputs)]
        run = self._run_for(inputs, arrays)
        return run and self.captured.arranged(self.flat.wrapped(run(*arrays)))

    def recorded(self, inputs: Values) -> Values | None:
        """As one node of the graph, whose gradient is derived from the formula."""
        if not self.computes or self._differentiable is None:
            return None
        return self.captured.arranged(self._differentiable(flatten(inputs)))

    @cached_property
    def _differentiable(self) -> Differentiable | None:
        key = self._key, "both passes"
        metas, rows = modelled(key, self._both_passes, flatten(self._metas))
        model = _captured(self._key, self._usual, metas, self.large).differentiable
        return _Shortened(model, rows) if model and rows else model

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
            usual = self._usual(*[wrap(x._data, x._meta) for x in flatten(inputs)])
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
            return list(map(ordered, self.flat.program.run(list(given), {}), usual))

        program = capture(run, *[value.meta for value in self.flat.program.inputs])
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
        function = self._pullbacks.get(key, ...)
        if function is ...:
            state = node.saved, results, node.attrs, (node.meta,), metas, tuple(seeds)
            function = self._gradient(usual, positions, state)
            remember(self._pullbacks, key, function, LAYOUTS_KEPT)
        return function(tensors) if function else usual(node, needs, grad, results)

    def _gradient(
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
            return _pulled(self.op, usual, positions, *filled)

        key = self._key, positions, repr(blanks)
        metas, rows = modelled(key, gradient, metas + hollow)
        captured = _captured(key, gradient, metas, self.large, len(hollow))
        if not captured.computes:
            return None
        flat = compiled(captured.program, rows)
        return lambda tensors: captured.arranged(flat(tensors))


def _pulled(op: Op, usual: Pullback, positions: Any, *state: Values) -> Values:
    """`metas` has that of each gradient that is needed, or True for a list of them."""
    saved, results, attrs, [own], metas, seeds = state
    wanted = tuple([Node(None, None, ()) if each else None for each in metas])
    arrived = (
        seeds[0] if positions is None else Bundle(zip(positions, seeds, strict=True))
    )
    grads = usual(
        Node(op, None, wanted, saved, results, attrs, own), wanted, arrived, results
    )

    def fitted(grad: Any, meta: Any) -> Any:
        """Undoing a broadcast is a sum, which joins the kernel."""
        if grad is None or meta is None:
            return None
        return grad if meta is True else conform(grad, meta)

    return tuple(map(fitted, grads, metas))
