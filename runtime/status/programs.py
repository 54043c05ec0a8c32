"""The kernels that one program calls on a backend, found by following its formulas."""

from __future__ import annotations

from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.dtypes import as_dtype
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.plans import layout_and_dtype
from opwright.runtime.core.registry import find_kernel
from opwright.runtime.core.tracing import map_tensors
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.graph.rewriting import rewrite
from opwright.runtime.graph.running import twin_attrs
from opwright.runtime.status.calls import calls
from opwright.runtime.status.coverage import Coverage, Use


def lacking_kernels(program: Program, coverage: Coverage) -> dict[Use, set[Use]]:
    """Each op and dtype that `program` calls, with the kernels that those calls lack."""
    run = _DryRun(coverage)
    rewrite(program, None, None, run)
    return run.lacking


class _DryRun(Recorder):
    """Chooses between kernel and formula as an eager call does, and computes nothing."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__()
        self.coverage = coverage
        self.lacking: dict[Use, set[Use]] = {}
        self.callers: list[Use] = []

    def call(self, op: Op, key: object, inputs: Values, attrs: Values) -> object:
        return super().call(op, None, inputs, attrs)  # no key, so it comes to `apply`

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        if op.twin_of:
            op, attrs = op.original, twin_attrs(op, attrs)
        # A lazy `detach()` comes here as an op, but eagerly it is none.
        is_detach = op is find_op("stop_gradient") and self.callers
        if not is_detach or op in calls(self.callers[-1][0]):
            self._follow(op, inputs, attrs)
        return self.append(op, inputs, attrs)

    def _follow(self, op: Op, inputs: Values, attrs: Values) -> None:
        inferred = self.inferred(op, inputs, attrs)
        layout, given = layout_and_dtype(op, inferred.call, inferred.outputs)
        dtype = as_dtype(given).name
        self.callers.append((op, dtype))
        lacking = self.lacking.setdefault(self.callers[0], set())
        kernel = find_kernel(op, self.coverage.backend, layout, dtype, frozenset())
        if kernel is None or kernel.is_stub:
            if op.has_formula and not has_tensors(attrs):
                own = map_tensors(lambda each: self.tensor(self.value(each)), inputs)
                run_formula(op, own, inferred.call)
            else:
                lacking |= self.coverage.lacking([(op, dtype)], differentiated=False)
        self.callers.pop()
