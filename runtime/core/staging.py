"""A function of tensors that is called often, as one that calls kernels directly.

On small inputs most of a formula's time goes to the wrappers of the ops in it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.backends import copy_of
from opwright.runtime.core.capturing import capturing, disarm
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import metas_of, run_formula, run_unrecorded
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import Plan, make_plan
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.core.recorded import gated
from opwright.runtime.core.registry import says_pure
from opwright.runtime.core.runners import Runner, is_small
from opwright.runtime.core.source import Source
from opwright.runtime.core.storage import watches, wrap
from opwright.runtime.core.tape import parents_of, record_call, recording
from opwright.runtime.core.tracing import (
    Trace,
    Traced,
    ambient,
    flatten,
    map_tensors,
    traced,
)

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

STAGED_AFTER: Final = 8  # calls of a formula; staging costs about as much as that many
# Beyond this the kernels' own time is what counts, and constants would hold memory.
_LARGEST: Final = 2**14  # elements

under_way: list[Staging] = []  # in any thread; meanwhile no wrapper takes a shortcut


class _Unstageable(Exception):
    pass


class _Variable(Traced):
    __slots__ = ("name",)
    name: str


class _Line(NamedTuple):
    text: str
    reads: set[str]
    writes: set[str]


def stage(
    op: Op,
    function: Callable[..., Values],
    inputs: Values,
    prunes: bool = False,
    least: int = 0,
) -> tuple[Runner | None, bool]:
    """The runner of `function`, if any, and whether it is pure but for its draws.

    `function` runs the formula of `op`, on tensors with the metas `inputs`. With
    `prunes`, ops that feed no result are left out, and so are their errors. A function
    that calls fewer ops than `least` is not staged.
    """
    if not is_repeatable(op):
        return None, False
    trace = Staging(may_draw=op.random and not prunes)
    under_way.append(trace)
    try:
        disarm(lambda op: True)
        with trace.as_ambient():
            variables = map_tensors(trace.variable, inputs)
            outputs = function(*variables)
        results = ", ".join([trace.spell(out, copies=True) for out in outputs])
    except (_Unstageable, OpError):
        return None, False
    finally:
        under_way.remove(trace)
    if trace.calls < least or trace.has_changed_constant():
        return None, False
    lines, needed = [f"return {results}"], _names(outputs)
    for line in reversed(trace.lines):
        if not prunes or line.writes & needed:
            lines.append(line.text)
            needed |= line.reads
    lines.append(f"{trace.targets(variables)} = arguments[:{len(inputs)}]")
    trace.source.lines += reversed(lines)
    run = trace.source.function(", ".join([*trace.constants, "*arguments"]))
    arrays = [tensor._data for tensor in trace.constants.values()]
    runner = Runner(partial(run, *arrays), metas_of(outputs))
    if trace.is_pure and not trace.draws and is_small(inputs + runner.outputs):
        runner.warm()
    return runner, trace.is_pure


def is_observed() -> bool:
    """Whether the tape or a trace must see each op, so that nothing staged may run."""
    return bool(recording() or capturing() or ambient.get() or watches)


def is_repeatable(op: Op) -> bool:
    """Whether the formula of `op`, if any, surely calls the same ops every time."""
    return all(map(says_pure, op.helpers))


def _names(values: Values) -> set[str]:
    return {t._data.name for t in flatten(values) if isinstance(t._data, _Variable)}


class Staging(Trace):
    """Takes every op. It computes those on constants now, if their kernels are pure."""

    def __init__(self, may_draw: bool) -> None:
        super().__init__()
        self.may_draw = may_draw
        self.lines: list[_Line] = []
        self.source = Source()
        self.constants: dict[str, Tensor] = {}  # passed, so that a replay sees them
        self.count = self.calls = 0  # of variables, and of ops
        self.is_pure = True
        self.draws: list[list[Tensor]] = []  # the outputs of each random kernel
        self.redrawn: Trace | None = None  # takes the random ops that have run before

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        self.calls += 1
        is_detach = op.view and op.elementwise and not op.inputs[0].differentiable
        if is_detach and _names(inputs):
            # Only a traced tensor is always detached, so no earlier call left a plan.
            return (traced(inputs[0]._data, inputs[0]._meta),)
        if op.random and self.redrawn:
            return self.redrawn.apply(op, inputs, attrs)
        parents = parents_of(op, inputs) if recording() else ()
        is_tracked = any(parents)
        plan = self._plan(op, inputs, attrs, is_tracked)
        attrs = plan.attrs_for(op, attrs)
        call = plan.call._replace(attrs=attrs)
        if op.random and (is_tracked or not plan.launch):
            self.is_pure = False  # it is more than a draw
        if is_tracked and op.derives:
            return run_formula(op, gated(inputs) if plan.is_gated else inputs, call)
        if not (plan.launch and plan.runner):
            outputs = run_unrecorded(op, inputs, call)
        elif _names(inputs) or not plan.launch.is_pure:
            outputs = self._launched(op, plan, inputs, attrs)
        else:
            outputs = plan.runner.launch(op.reader.arrays(*inputs, *attrs))
        if is_tracked:
            record_call(op, parents, inputs, outputs, attrs)
        return outputs

    def _plan(self, op: Op, inputs: Values, attrs: Values, is_tracked: bool) -> Plan:
        """Of a call that can be staged."""
        if op.updates or (op.random and not self.may_draw):
            raise _Unstageable
        if has_tensors(attrs):
            raise _Unstageable  # an attribute is fixed when the kernel is bound
        if any([tensor._key and tensor._node for tensor in flatten(inputs)]):
            raise _Unstageable  # a helper's own tensor would lose its gradient
        twins = map_tensors(lambda tensor: wrap(None, tensor._meta), inputs)
        plan = op.plans.get(op.reader.key(*twins, *attrs))
        plan = plan or make_plan(op, metas_of(inputs), attrs, frozenset())
        if plan.fusion:  # its kernel might round otherwise
            raise _Unstageable
        formulas = [op] if not plan.launch or (is_tracked and op.derives) else []
        formulas += [op.sibling(op.backward)] if is_tracked and op.backward else []
        if not all(map(is_repeatable, formulas)):
            raise _Unstageable
        return plan

    def _launched(self, op: Op, plan: Plan, inputs: Values, attrs: Values) -> Values:
        assert plan.launch and plan.runner
        self.is_pure &= op.random or plan.launch.is_pure
        arguments = [self.spell(value) for value in inputs]
        arguments += [self.source.value(attrs[at]) for at in op.per_call]
        outputs, run = map_tensors(self.variable, plan.outputs), plan.runner.run
        run = run if plan.call.device == "cpu" else own_indices.kept_for(run)
        call = f"{self.source.value(run)}({', '.join(arguments)})"
        results = call if len(outputs) != 1 else f"{call},"
        text = f"{self.targets(outputs)} = {results}"
        self.lines.append(_Line(text, _names(inputs), _names(outputs)))
        self.draws += [list(outputs)] * op.random
        return outputs

    def has_changed_constant(self) -> bool:
        """A line would then read the new values, where its op read the old."""
        held = [tensor._storage for tensor in self.constants.values()]
        return any([each and each.written_at > self.level for each in held])

    def adopt(self, tensor: Tensor) -> None:
        raise _Unstageable

    def variable(self, meta: Any) -> Tensor:
        if meta.symbolic or meta.size > _LARGEST:
            raise _Unstageable
        payload = _Variable(self)
        payload.name, self.count = f"v{self.count}", self.count + 1
        return traced(payload, meta)

    def targets(self, values: Values) -> str:
        return f"[{', '.join(map(self.spell, values))}]".replace("None", "_")

    def spell(self, value: Any, copies: bool = False) -> str:
        if value is None or isinstance(value, list):
            items = [self.spell(each, copies) for each in value or ()]
            return "None" if value is None else f"[{', '.join(items)}]"
        if isinstance(value._data, _Variable):
            return value._data.name
        if value._meta.size > _LARGEST:
            raise _Unstageable
        if copies:
            return f"{self.source.value(partial(copy_of, value._data, value.device))}()"
        self.constants[name := f"a{len(self.constants)}"] = value
        return name
