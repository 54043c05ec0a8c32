"""Plans: an op's checks, inference and choice of kernel, done once per kind of call.

A plan is looked up by the metas of the inputs and by the attributes. Generated
wrappers do that inline, and everything else goes through `execute`.
"""

from __future__ import annotations

from functools import partial
from importlib import import_module
from types import MethodType
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import exact
from opwright.runtime.core.backends import CPU, backend_of, quiet
from opwright.runtime.core.dtypes import as_dtype, name_of
from opwright.runtime.core.errors import IndexingError, KernelError, OpError
from opwright.runtime.core.formulas import metas_of, output_metas, run_formula
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.launch import Launch, Launcher
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.operands import any_tracked, arrays, keys
from opwright.runtime.core.registry import Key, find_kernel, missing_kernel
from opwright.runtime.core.staging import stage
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tape import (
    attach,
    parent_of,
    record,
    recording,
    reset_recording,
    set_recording,
)
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.warming import is_small, warming

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.compiler.eager import Fusion

PLANS_KEPT = 512  # for each op
STAGED_AFTER = 8  # calls of a formula; staging costs about as much as that many
FUSED_FROM = 2**18  # elements in some input; from here on, compiling an op pays


class Plan:
    __slots__ = (
        "attrs",
        "call",
        "calls",
        "fusion",
        "is_pure",
        "keys",
        "launch",
        "outputs",
        "replay",
        "run",
    )

    def __init__(self, call: Resolved) -> None:
        self.call = call
        self.attrs = call.attrs
        self.calls = 0  # of the formula, until it is staged
        self.launch: Launch | None = None  # of the kernel, if there is one
        self.run: Launcher | None = None  # on arrays: the kernel, or the staged formula
        self.replay: Launcher | None = None  # stands for `run`, and needs no quiet
        self.is_pure = False  # `run` reads nothing but its arguments
        self.fusion: Fusion | None = None  # tried first, on large inputs
        self.outputs: Values = ()
        self.keys: list[Any] = []  # under which it is kept

    def attrs_for(self, op: Op, given: Values) -> Values:
        """The resolved attributes, with this call's own per-call ones."""
        if not op.per_call:
            return self.attrs
        merged = list(self.attrs)
        for at in op.per_call:
            merged[at] = float(given[at]) if op.attrs[at].type == "float" else given[at]
        return tuple(merged)

    def settle(self, op: Op, run: Launcher) -> None:
        """Use `run` from now on, and let the wrapper call it where it can."""
        self.run = run
        if self.is_pure and not op.view and is_small(self.call.inputs + self.outputs):
            self.replay = self.replay or warming(run, partial(self._use, op))
        self._use(op, self.replay)

    def _use(self, op: Op, replay: Launcher | None) -> None:
        self.replay = replay
        meta = self.outputs[0] if len(self.outputs) == 1 else None
        if isinstance(meta, TensorMeta) and not meta.symbolic and not self.fusion:
            assert self.run is not None
            # A context cannot be entered twice, so a second thread takes the slow path.
            is_silent = op.view or (self.launch and self.launch.is_silent)
            kernel = self.run if is_silent else MethodType(quiet().run, self.run)
            keys = [key for key in self.keys if op.plans.get(key) is self]
            shortcut = replay or kernel, meta, self.attrs
            op.known_shortcuts.update(dict.fromkeys(keys, shortcut))


def plan_key(op: Op, arguments: Values) -> Any:
    """The key that the generated wrapper of `op` builds for these arguments."""
    key: list[Any] = []
    at = 0
    for p in op.inputs:
        value = arguments[at]
        key.append(False if value is None else keys(value) if p.is_list else value._key)
        at += 1
    for attr in op.attrs:
        value = arguments[at]
        if attr.per_call:
            key.append(exact(value) if attr.keyed else value.__class__)
        elif attr.type in ("float[]", "Scalar[]"):
            key.append(exact(value))
        else:
            key.append(tuple(value) if type(value) is list else value)
        at += 1
    return tuple(key)


def make_plan(op: Op, inputs: Values, attrs: Values, tensors: frozenset[str]) -> Plan:
    """Plan a call whose inputs have these metas."""
    call = resolve(op, inputs, attrs)
    plan = Plan(call)
    backend = backend_of(call.device)
    if op.shape.infer and op.dtype.infer:
        plan.outputs = output_metas(op, call)
    elif op.shape.infer:
        op.shape.infer(*call.inputs, *call.attrs)
    if backend is CPU and not tensors:
        if any([meta.size >= FUSED_FROM for meta in flatten(inputs)]):
            plan.fusion = import_module("opwright.runtime.compiler.eager").fusion_for(
                op
            )
    key = Key(backend.name, *_layout_and_dtype(op, call, plan.outputs))
    kernel = find_kernel(op, backend, key.layout, key.dtype, tensors)
    if kernel is None or (op.has_formula and kernel.is_stub):
        if not op.has_formula:
            raise missing_kernel(op, key)
        return plan
    if not plan.outputs and op.outputs:
        plan.outputs = output_metas(op, call)
    plan.run = plan.launch = Launch(op, kernel, inputs, call, plan.outputs)
    plan.is_pure = kernel.is_pure and not op.random
    return plan


def remember(op: Op, plan: Plan, keys: list[Any]) -> None:
    """Keep a plan that has just run."""
    new = [key for key in keys if key not in op.plans]
    if not new:
        return
    if len(op.plans) >= PLANS_KEPT:
        op.forget_plans()
    op.plans.update(dict.fromkeys(new, plan))
    plan.keys += new
    if run := plan.launch.fastest() if plan.launch else plan.run:
        plan.settle(op, run)


def execute(
    op: Op, plan: Plan, inputs: Values, attrs: Values, given: Values = ()
) -> Values:
    """Run a planned call on concrete tensors, and record it if need be.

    `attrs` are resolved. `given` holds the attributes as they were passed, for a kernel that takes tensors.
    """
    arguments: list[Any] = []
    is_tracked = False
    for value in inputs:
        if type(value) is list:
            arguments.append(arrays(value))
            is_tracked = is_tracked or any_tracked(value)
        elif value is None:
            arguments.append(None)
        else:
            arguments.append(value._data)
            if value._node:
                is_tracked = True
    if op.per_call:
        as_arrays = plan.launch.kernel.tensors if given and plan.launch else ()
        for at in op.per_call:
            is_array = as_arrays and op.attrs[at].name in as_arrays
            arguments.append(given[at]._data if is_array else attrs[at])
    is_tracked = is_tracked and recording()
    derives = is_tracked and op.has_formula and not op.backward
    fused = plan.fusion and plan.fusion(inputs, attrs, derives)
    if derives:
        return fused or run_formula(op, inputs, plan.call._replace(attrs=attrs))
    if fused:
        outputs = fused
    elif plan.run:
        outputs = _launch(plan, arguments)
    else:
        outputs = _by_formula(op, plan, inputs, attrs)
    if is_tracked and any(parents := parents_of(op, inputs, _node_of)):
        node = record(op, parents, *inputs, *outputs, attrs)
        if fused and plan.fusion:
            node.pullback = plan.fusion.pullback(node, attrs)
        attach(op, node, outputs)
    return outputs


def _by_formula(op: Op, plan: Plan, inputs: Values, attrs: Values) -> Values:
    """The outputs, with no history: there is none, or a declared gradient instead."""
    token = set_recording(False)
    try:
        outputs = run_formula(op, inputs, plan.call._replace(attrs=attrs))
        plan.calls += 1
        if plan.calls == STAGED_AFTER and (
            staged := stage(op, inputs, plan.call, _planned)
        ):
            run, plan.is_pure = staged
            plan.outputs = metas_of(outputs)
            plan.settle(op, run)
    finally:
        reset_recording(token)
    for out in flatten(outputs):
        out._view = None  # a later write must not reach back into the formula
    return outputs


def _planned(op: Op, inputs: Values, attrs: Values) -> Plan | None:
    """The plan that a call on concrete tensors with the same metas has left."""
    twins = map_tensors(lambda tensor: wrap(None, tensor._meta), inputs)
    return op.plans.get(plan_key(op, twins + attrs))


def parents_of(op: Op, inputs: Values, node_of: Any) -> Values:
    return tuple(
        [
            parent_of(value, node_of) if p.differentiable else None
            for p, value in zip(op.inputs, inputs, strict=True)
        ]
    )


def _node_of(tensor: Tensor) -> Any:
    return tensor._node


def _launch(plan: Plan, arguments: list[Any]) -> Values:
    metas = plan.outputs
    try:
        if plan.replay:
            results = plan.replay(*arguments)
        else:
            results = quiet().run(plan.run, *arguments)  # type: ignore[arg-type]
    except (OpError, NotImplementedError, MemoryError):
        raise
    except IndexError as error:
        raise IndexingError(str(error)) from error
    except Exception as error:
        raise KernelError(f"{type(error).__name__}: {error}") from error
    if len(metas) == 1:
        return (_wrap(results, metas[0]),)
    return tuple(map(_wrap, results, metas))


def _wrap(result: Any, meta: Any) -> Any:
    if type(meta) is list:
        return list(map(_wrap, result, meta))
    if meta is None:
        return None
    if meta.symbolic:
        meta = meta_of(result.shape, meta.dtype, meta.device)
    return wrap(result, meta)


def _layout_and_dtype(op: Op, call: Resolved, outputs: Values) -> tuple[str, str]:
    """The parts of the kernel's key that the arguments decide."""
    values = dict(zip(op.arguments, call.inputs + call.attrs, strict=True))
    names = op.select.get("layout", ())
    layout = next((values[n] for n in names if isinstance(values[n], str)), "dense")
    # By default the first of the inputs that have the op's own dtypes decides.
    default = op.dtype.common or tuple(p.name for p in op.inputs if not p.dtypes)
    chosen = [values.get(name, name) for name in op.select.get("dtype", default)]
    first = next(iter(flatten([*chosen, *call.inputs, *outputs])), "float32")
    return layout, name_of(as_dtype(getattr(first, "dtype", first)))
