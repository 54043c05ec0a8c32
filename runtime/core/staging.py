"""A formula that is called often, as one function that calls kernels directly.

On small inputs most of a formula's time goes to the wrappers of the ops in it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backends import copy_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.launch import Launcher
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.core.tracing import Trace, Traced, map_tensors, traced

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.core.plans import Plan

Planner = Callable[[Op, Values, Values], "Plan | None"]

# Beyond this the kernels' own time is what counts, and constants would hold memory.
MOST_ELEMENTS = 2**14


class _Unstageable(Exception):
    pass


class _Variable(Traced):
    __slots__ = ("name",)
    name: str


def stage(
    op: Op, inputs: Values, call: Resolved, planned: Planner
) -> tuple[Launcher, bool] | None:
    """The launcher for the formula on such inputs, if it can have one, and if it is pure."""
    if op.view or not all(op.attrs[at].keyed for at in op.per_call):
        return None
    trace = _Staging(planned, op.random)
    try:
        with trace.as_ambient():
            variables = map_tensors(lambda tensor: trace.variable(tensor._meta), inputs)
            trace.lines.append(
                f"{trace.targets(variables)} = arguments[:{len(inputs)}]"
            )
            outputs = run_formula(op, variables, call)
        results = [trace.spell(out, copies=True) for out in outputs]
    except (_Unstageable, OpError):
        return None
    body = "\n    ".join([*trace.lines, f"return {', '.join(results)}"])
    # The text holds only names made here; every value is passed by name.
    exec(
        f"def run({', '.join([*trace.arrays, '*arguments'])}):\n    {body}",
        trace.constants,
    )
    return partial(trace.constants.pop("run"), *trace.arrays.values()), trace.is_pure


class _Staging(Trace):
    def __init__(self, planned: Planner, may_draw: bool) -> None:
        super().__init__()
        self.planned = planned
        # Only an op that says it draws is handed to the ambient trace before it runs.
        self.may_draw = may_draw
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}  # constants too, but a replay must see these
        self.count = 0
        self.is_pure = True

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if op.view and op.elementwise and not op.inputs[0].differentiable:
            # Only a traced tensor is always detached, so no earlier call left a plan.
            return (traced(inputs[0]._data, inputs[0]._meta),)
        plan = self.planned(op, inputs, attrs)
        if plan is None or op.updates or (op.random and not self.may_draw):
            raise _Unstageable
        if plan.launch is None or plan.run is None:
            return run_formula(op, inputs, plan.call)
        self.is_pure &= plan.is_pure
        arguments = [self.spell(value) for value in inputs]
        arguments += [self.constant(attrs[at]) for at in op.per_call]
        outputs = map_tensors(self.variable, plan.outputs)
        run = plan.run if plan.call.device == "cpu" else own_indices.kept_for(plan.run)
        call = f"{self.constant(run)}({', '.join(arguments)})"
        results = call if len(outputs) != 1 else f"{call},"
        self.lines.append(f"{self.targets(outputs)} = {results}")
        return outputs

    def adopt(self, tensor: Tensor) -> None:
        raise _Unstageable

    def variable(self, meta: Any) -> Tensor:
        if meta.symbolic or meta.size > MOST_ELEMENTS:
            raise _Unstageable
        payload = _Variable(self)
        payload.name, self.count = f"v{self.count}", self.count + 1
        return traced(payload, meta)

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def targets(self, values: Values) -> str:
        return (
            f"[{', '.join(self.spell(value).replace('None', '_') for value in values)}]"
        )

    def spell(self, value: Any, copies: bool = False) -> str:
        if value is None or isinstance(value, list):
            items = [self.spell(each, copies) for each in value or ()]
            return "None" if value is None else f"[{', '.join(items)}]"
        if isinstance(value._data, _Variable):
            return value._data.name
        if value._meta.size > MOST_ELEMENTS:
            raise _Unstageable
        if copies:
            return f"{self.constant(partial(copy_of, value._data, value.device))}()"
        self.arrays[name := f"a{len(self.arrays)}"] = value._data
        return name
