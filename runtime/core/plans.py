"""Plans: an op's checks, inference and choice of kernel, done once per kind of call.

A plan is looked up by the metas of the inputs and by the attributes. A wrapper looks up
its shortcut inline. For any other call `dispatch` finds or makes the plan, and
`execution` runs it.
"""

from __future__ import annotations

from functools import cache, partial
from importlib import import_module
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backends import CPU, Backend, backend_of, quiet
from opwright.runtime.core.binding import Launcher
from opwright.runtime.core.dtypes import DTypeLike, as_dtype, name_of
from opwright.runtime.core.formulas import output_metas
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.launch import Launch
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.registry import (
    Kernel,
    Key,
    find_kernel,
    has_registered_kernel,
    missing_kernel,
)
from opwright.runtime.core.runners import Runner, is_small
from opwright.runtime.core.tracing import flatten
from opwright.runtime.core.widening import has_attr_beyond

if TYPE_CHECKING:
    from opwright.runtime.compiler.eager import Fusion
    from opwright.runtime.core.derived import Derived

PLANS_KEPT = 512  # for each op


class Plan:
    __slots__ = (
        "attrs",
        "call",
        "calls",
        "derived",
        "direct",
        "fusion",
        "is_gated",
        "is_small",
        "keys",
        "launch",
        "outputs",
        "runner",
    )

    def __init__(self, call: Resolved) -> None:
        self.call = call
        self.attrs = call.attrs
        self.calls = 0  # of the formula, until it is staged
        self.launch: Launch | None = None  # of the kernel, if there is one
        self.runner: Runner | None = None  # of the kernel, or of the staged formula
        self.direct: Runner | None = None  # the runner, if it is all that a call needs
        self.fusion: Fusion | None = None  # tried first, on large inputs
        self.is_gated = False  # whether `derived` takes the calls that it could
        self.is_small = False  # its inputs, and the outputs that rules infer
        self.derived: dict[Any, Derived] = {}
        self.outputs: Values = ()
        self.keys: tuple[Any, ...] = ()  # under which it is kept

    def attrs_for(self, op: Op, given: Values) -> Values:
        """The resolved attributes, with this call's own per-call ones."""
        if not op.per_call:
            return self.attrs
        merged = list(self.attrs)
        for at in op.per_call:
            merged[at] = float(given[at]) if op.attrs[at].type == "float" else given[at]
        return tuple(merged)

    def offer(self, op: Op) -> None:
        """Let the wrapper call the runner itself, where it can."""
        assert self.runner is not None
        self.direct = None if self.fusion or op.view or op.updates else self.runner
        meta, run = self.outputs[0] if len(self.outputs) == 1 else None, self.runner.run
        if isinstance(meta, TensorMeta) and not meta.symbolic and not self.fusion:
            # A context cannot be entered twice, so a second thread takes the slow path.
            is_silent = op.view or (self.launch and self.launch.is_silent)
            kernel = self.runner.replay or (
                run if is_silent else MethodType(quiet().run, run)
            )
            self.publish(op, kernel, meta)
            self.runner.changed = partial(self.offer, op)

    def publish(self, op: Op, kernel: Launcher, meta: TensorMeta) -> None:
        """Make `kernel` the wrapper's shortcut for the calls that have this plan."""
        for key in self.keys:
            if op.plans.get(key) is self:
                op.known_shortcuts[key] = kernel, meta, self.attrs


def make_plan(op: Op, inputs: Values, attrs: Values, tensors: frozenset[str]) -> Plan:
    """Plan a call whose inputs have these metas."""
    call = resolve(op, inputs, attrs)
    plan = Plan(call)
    backend = backend_of(call.device)
    has_small_inputs = is_small(inputs)
    plan.is_gated = op.derives and not op.view and has_small_inputs
    if op.shape.infer and op.dtype.infer:
        plan.outputs = output_metas(op, call)
    elif op.shape.infer:
        op.shape.infer(*call.inputs, *call.attrs)
    plan.is_small = has_small_inputs and is_small(plan.outputs)
    if backend is CPU and not tensors and not plan.is_small:
        plan.fusion = _eager().fusion_for(op, plan)
    if op.has_formula and has_attr_beyond(op, call) and not has_registered_kernel(op):
        return plan  # in the formula it stays a number
    # Loading a kernel may register others, and this table is then dropped.
    chosen = op.chosen_kernels
    wanted = backend.name, *layout_and_dtype(op, call, plan.outputs), tensors
    if wanted not in chosen:
        chosen[wanted] = _kernel(op, backend, *wanted[1:])
    if (kernel := chosen[wanted]) is None:
        return plan
    if not plan.outputs and op.outputs:
        plan.outputs = output_metas(op, call)
    plan.launch = Launch(op, kernel, inputs, call, plan.outputs)
    plan.runner = Runner(plan.launch, plan.outputs)
    return plan


def keep_plan(op: Op, plan: Plan, key: Any, as_given: Any) -> None:
    """Keep a plan that has just run, also under the key of the call as it was made."""
    if key in op.plans and as_given in op.plans:
        return
    if len(op.plans) >= PLANS_KEPT:
        for old in list(op.plans.values()):
            if old.runner:  # so that no cycle is left for the garbage collector
                old.runner.replay = old.runner.changed = None
        op.forget_plans()
    for each in key, as_given:
        if each not in op.plans:
            op.plans[each] = plan
            plan.keys += (each,)
    if plan.runner and (launch := plan.launch):
        plan.runner.run = launch.steady or launch  # which has yet to run, if derived
        if plan.is_small and not op.view:
            plan.runner.warm(lambda: launch.is_pure)
    if plan.runner:
        plan.offer(op)


@cache
def _eager() -> ModuleType:
    return import_module("opwright.runtime.compiler.eager")


def _kernel(
    op: Op, backend: Backend, layout: str, dtype: DTypeLike, tensors: frozenset[str]
) -> Kernel | None:
    """None if the op runs as its formula."""
    key = Key(backend.name, layout, name_of(as_dtype(dtype)))
    kernel = find_kernel(op, backend, key.layout, key.dtype, tensors)
    if kernel is None and not op.has_formula:
        raise missing_kernel(op, key)
    return None if kernel and op.has_formula and kernel.is_stub else kernel


def layout_and_dtype(op: Op, call: Resolved, outputs: Values) -> tuple[str, DTypeLike]:
    """The parts of the kernel's key that the arguments decide."""
    values, layout = call.inputs + call.attrs, "dense"
    layouts, dtypes = _selectors(op)
    for at in reversed(layouts):
        layout = values[at] if isinstance(values[at], str) else layout
    for each in dtypes:
        for first in flatten([values[each] if type(each) is int else each]):
            return layout, getattr(first, "dtype", first)
    return layout, next((m.dtype for m in flatten(call.inputs + outputs)), "float32")


@cache
def _selectors(op: Op) -> tuple[list[int], list[int | str]]:
    """The positions of the arguments that pick the layout, and the dtype or its name."""
    # By default the first of the inputs that have the op's own dtypes decides.
    default = op.dtype.common or tuple(p.name for p in op.inputs if not p.dtypes)
    positions = {name: at for at, name in enumerate(op.arguments)}
    return (
        [positions[name] for name in op.select.get("layout", ())],
        [positions.get(name, name) for name in op.select.get("dtype", default)],
    )
