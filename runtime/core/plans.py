"""Plans: an op's checks, inference and choice of kernel, done once per kind of call.

A plan is looked up by the metas of the inputs and by the attributes. Generated
wrappers do that inline, and everything else goes through `execute`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opwright.runtime.core.attributes import frozen
from opwright.runtime.core.backends import backend_of, quiet
from opwright.runtime.core.dtypes import as_dtype, name_of
from opwright.runtime.core.errors import IndexingError, KernelError, OpError
from opwright.runtime.core.formulas import output_metas, run_formula
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.launch import Launch, Launcher
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.operands import keys
from opwright.runtime.core.registry import Key, find_kernel, missing_kernel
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

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

PLANS_KEPT = 512  # for each op


class Plan:
    __slots__ = ("attrs", "call", "kernel", "launch", "meta", "outputs")

    def __init__(self, call: Resolved) -> None:
        self.call = call
        self.attrs = call.attrs
        self.launch: Launch | None = None  # None where the formula runs instead
        self.outputs: Values = ()
        # `kernel` and `meta` are for wrappers. Where they stay unset, reading them
        # fails, which sends the wrapper down the slow path.
        self.kernel: Launcher
        self.meta: TensorMeta


def plan_key(op: Op, arguments: Values) -> Any:
    """The key that the generated wrapper of `op` builds for these arguments."""
    key: list[Any] = []
    for p, value in zip(op.inputs, arguments):  # noqa: B905 - the inputs come first
        key.append(False if value is None else keys(value) if p.is_list else value._key)
    for attr, value in zip(op.attrs, arguments[len(key) :]):  # noqa: B905
        if attr.per_call:
            key.append(value.__class__)
        if attr.keyed:
            key.append(frozen(value))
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
    key = Key(backend.name, *_layout_and_dtype(op, call, plan.outputs))
    kernel = find_kernel(op, backend, key.layout, key.dtype, tensors)
    if kernel is None or (op.has_formula and kernel.is_stub):
        if not op.has_formula:
            raise missing_kernel(op, key)
        return plan
    if not plan.outputs and op.outputs:
        plan.outputs = output_metas(op, call)
    plan.launch = Launch(op, kernel, inputs, call, plan.outputs)
    return plan


def remember(op: Op, key: Any, plan: Plan) -> None:
    """Keep a plan that has just run."""
    meta = plan.outputs[0] if len(plan.outputs) == 1 else None
    if plan.launch and isinstance(meta, TensorMeta) and not meta.symbolic:
        plan.kernel, plan.meta = plan.launch.fastest(), meta
    if len(op.plans) >= PLANS_KEPT:
        op.plans.clear()
    op.plans[key] = plan


def execute(
    op: Op, plan: Plan, inputs: Values, attrs: Values, given: Values = ()
) -> Values:
    """Run a planned call on concrete tensors, and record it if need be.

    `given` holds the attributes as they were passed, for a kernel that takes tensors.
    """
    parents = None
    if recording():
        for tensor in flatten(inputs):
            if tensor._node:
                parents = parents_of(op, inputs, _node_of)
                break
    attrs = tuple(
        [
            new if attr.per_call else old
            for attr, old, new in zip(op.attrs, plan.attrs, attrs)  # noqa: B905
        ]
    )
    derived = parents is not None and op.has_formula and not op.backward
    if plan.launch and not derived:
        outputs = _launch(op, plan, inputs, attrs, given)
    elif parents is None or derived:
        return run_formula(op, inputs, plan.call._replace(attrs=attrs))
    else:
        token = set_recording(False)  # the declared gradient replaces the formula's
        try:
            outputs = run_formula(op, inputs, plan.call._replace(attrs=attrs))
        finally:
            reset_recording(token)
        for out in flatten(outputs):
            out._view = None  # a write must not reach round the declared gradient
    if parents is not None and any(parents):
        attach(op, record(op, parents, *inputs, *outputs, attrs), outputs)
    return outputs


def parents_of(op: Op, inputs: Values, node_of: Any) -> Values:
    return tuple(
        [
            parent_of(value, node_of) if p.differentiable else None
            for p, value in zip(op.inputs, inputs, strict=True)
        ]
    )


def _node_of(tensor: Tensor) -> Any:
    return tensor._node


def _launch(op: Op, plan: Plan, inputs: Values, attrs: Values, given: Values) -> Values:
    assert plan.launch is not None
    arguments = list(map_tensors(_data_of, inputs))
    as_arrays = plan.launch.kernel.tensors
    for at, attr in enumerate(op.attrs):
        if attr.per_call:
            arguments.append(given[at]._data if attr.name in as_arrays else attrs[at])
    try:
        results = quiet().run(plan.launch, *arguments)
    except (OpError, NotImplementedError, MemoryError):
        raise
    except IndexError as error:
        raise IndexingError(str(error)) from error
    except Exception as error:
        raise KernelError(f"{type(error).__name__}: {error}") from error
    if len(plan.outputs) == 1:
        return (_wrap(results, plan.outputs[0]),)
    return tuple(map(_wrap, results, plan.outputs))


def _data_of(tensor: Tensor) -> Any:
    return tensor._data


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
