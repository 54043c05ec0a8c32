"""How a backend serves each op: by a kernel, by a formula, or not yet."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from opwright.runtime.core.backends import Backend
from opwright.runtime.core.dtypes import KINDS, NAMES, expand_kinds
from opwright.runtime.core.library import find_op
from opwright.runtime.core.op import Op
from opwright.runtime.core.registry import find_kernel
from opwright.runtime.status.calls import calls

KERNEL, DERIVED, STUB, MISSING = "kernel", "derived", "stub", "missing"

# The ops that the core calls itself: to seed, fit and add up gradients, and to write
# to a view that shares no memory.
AUTODIFF = ("add", "assign", "cast", "expand", "full", "squeeze", "sum")
WRITING = ("index_set", "iota", "reshape")

_HALF = ("float16", "bfloat16")
INEXACT = KINDS["float"] + KINDS["complex"]

Use = tuple[Op, str]  # an op, and the dtype of its inputs


@cache
def accepted(op: Op) -> tuple[str, ...]:
    """The dtypes that `op` takes."""
    own = [p.dtypes for p in op.inputs]
    kinds = own[0] if own and all(own) else op.dtype.accepts
    allowed = expand_kinds(kinds or NAMES)
    return tuple(name for name in NAMES if _promoted(op, name) in allowed)


def _promoted(op: Op, dtype: str) -> str:
    is_raised = op.dtype.unify == "floating" and dtype not in INEXACT
    return "float32" if is_raised else dtype


class Coverage:
    """What one backend can run, with the kernels that are registered now."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._states: dict[Use, str] = {}
        self.kernel = cache(self._find_kernel)
        self._callees = cache(self._find_callees)

    def state(self, op: Op, dtype: str) -> str:
        if (op, dtype) not in self._states:
            state = self.kernel(op, dtype)
            if state != KERNEL and op.has_formula:
                states = {self.state(*use) for use in self._callees(op, dtype)}
                state = DERIVED if states <= {KERNEL, DERIVED} else MISSING
            self._states[op, dtype] = state
        return self._states[op, dtype]

    def needed(self, ops: Iterable[Op], dtypes: Iterable[str]) -> dict[Op, list[Op]]:
        """The ops with no formula that lack a kernel, each with those that wait for it.

        With these kernels all of `ops` run, with gradients of any order, whichever
        branches their formulas take.
        """
        dtypes = tuple(dtypes)
        waiting: dict[Op, list[Op]] = {}
        for op in ops:
            uses = [(op, dtype) for dtype in dtypes if dtype in accepted(op)]
            if op.view:
                uses += [use for _, dtype in uses for use in self._core(WRITING, dtype)]
            if uses and op.inputs and any(a.type == "DataType" for a in op.attrs):
                # Its result may be complex, and its inputs then get the real part.
                for dtype in set(dtypes) & set(KINDS["complex"]):
                    uses += self._core(["real"], dtype)
            for lacking in {op for op, _ in self.lacking(uses, differentiated=True)}:
                waiting.setdefault(lacking, []).append(op)
        return waiting

    def lacking(self, uses: list[Use], differentiated: bool) -> set[Use]:
        """The kernels that `uses` lack, over all the branches of their formulas."""
        # Each item also says whether gradients are recorded while it runs.
        stack = [(op, dtype, differentiated) for op, dtype in uses]
        seen, lacking = set(), set()
        while stack:
            op, dtype, recorded = item = stack.pop()
            if item in seen:
                continue
            seen.add(item)
            recorded = recorded and dtype in INEXACT
            has_kernel = self.kernel(op, dtype) == KERNEL
            if not (has_kernel or op.has_formula):
                lacking.add((op, dtype))
            through = recorded and not op.backward  # its formula gives its gradient
            if op.has_formula and (through or not has_kernel):
                stack += [(*use, through) for use in self._callees(op, dtype)]
            if recorded and op.backward:
                stack.append((op.sibling(op.backward), dtype, True))
                core = AUTODIFF + ("real",) * (dtype in KINDS["complex"])
                stack += [(*use, True) for use in self._core(core, dtype)]
        return lacking

    def _core(self, names: Iterable[str], dtype: str) -> list[Use]:
        return [self._use(find_op(name), dtype) for name in names]

    def _find_kernel(self, op: Op, dtype: str) -> str:
        key = _promoted(op, dtype)
        kernel = find_kernel(op, self.backend, "dense", key, frozenset())
        return MISSING if kernel is None else STUB if kernel.is_stub else KERNEL

    def _find_callees(self, op: Op, dtype: str) -> list[Use]:
        dtype = _promoted(op, dtype)
        uses = []
        if op.accumulate and dtype in _HALF:
            uses.append((find_op("cast"), dtype))
            dtype = "float32"
        callees = calls(op, dtype in KINDS["complex"])
        return uses + [self._use(callee, dtype) for callee in callees]

    def _use(self, op: Op, dtype: str) -> Use:
        """A call from a formula, which is taken to keep its own dtype where it can."""
        options = accepted(op)
        if op.inputs and dtype in options:
            return op, dtype
        # It makes indices or masks, or works on them. Any dtype that it has will do.
        served = (n for n in options if self.state(op, n) in (KERNEL, DERIVED))
        return op, next(served, options[0])
