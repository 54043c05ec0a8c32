"""Running a plan on concrete tensors, where the wrapper could not."""

from __future__ import annotations

from typing import Any

from opwright.runtime.core.derived import Derived
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of, run_unrecorded
from opwright.runtime.core.keys import exact
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import Plan
from opwright.runtime.core.recorded import run_recorded
from opwright.runtime.core.staging import STAGED_AFTER, stage
from opwright.runtime.core.tape import parents_of, record_call, recording
from opwright.runtime.core.tracing import flatten

_DERIVED_KEPT = (
    64  # for each plan, by the inputs that require a gradient and by numbers
)


def execute(
    op: Op, plan: Plan, inputs: Values, attrs: Values, given: Values = ()
) -> Values:
    """Run a planned call on concrete tensors, and record it if need be.

    `attrs` are resolved. `given` holds them as they were passed, for a kernel that
    takes tensors.
    """
    read = op.reader
    is_tracked = bool(read.is_tracked(*inputs, *attrs)) and recording()
    arguments = read.arrays(*inputs, *attrs)
    if given and plan.launch and plan.launch.kernel.tensors:
        for place, at in enumerate(op.per_call, len(inputs)):
            if op.attrs[at].name in plan.launch.kernel.tensors:
                arguments[place] = given[at]._data
    derives = op.derives and is_tracked
    if plan.fusion and (fused := plan.fusion(inputs, attrs, derives)):
        if is_tracked and not derives:
            node = record_call(op, parents_of(op, inputs), inputs, fused, attrs)
            node.pullback = plan.fusion.pullback(node, inputs, attrs)
        return fused
    if derives and plan.is_gated:
        nodes = tuple([tensor._node for tensor in flatten(inputs)])
        key: Any = tuple([node is None for node in nodes])
        if op.unkeyed:
            key = key, *[exact(attrs[at]) for at in op.unkeyed]
        if not (derived := plan.derived.get(key)):
            derived = Derived(op, plan.call._replace(attrs=attrs), inputs)
            remember(plan.derived, key, derived, _DERIVED_KEPT)
        return derived(inputs, arguments, nodes)
    if derives:
        return run_recorded(op, inputs, plan.call._replace(attrs=attrs))
    if plan.launch and plan.runner:
        outputs = plan.runner.launch(arguments)
    else:
        outputs = _by_formula(op, plan, inputs, attrs, arguments)
    if is_tracked:
        record_call(op, parents_of(op, inputs), inputs, outputs, attrs)
    return outputs


def _by_formula(
    op: Op, plan: Plan, inputs: Values, attrs: Values, arguments: list[Any]
) -> Values:
    if plan.runner:
        try:
            return plan.runner.launch(arguments)
        except OpError:
            pass  # op by op, the error names the one that fails
    call = plan.call._replace(attrs=attrs)
    outputs = run_unrecorded(op, inputs, call)
    plan.calls += 1
    if plan.calls == STAGED_AFTER and not (op.view or op.unkeyed):
        runner, _ = stage(
            op,
            lambda *variables: run_unrecorded(op, variables, call),
            metas_of(inputs),
        )
        if runner:
            plan.outputs, plan.runner = runner.outputs, runner
            plan.offer(op)
    return outputs
