"""Checks of the graph in which formulas call each other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from opwright.codegen.diagnostics import Report
from opwright.codegen.model.resolved import Op

# Running or transforming a formula takes about 14 of Python's 1,000 frames.
MAX_CALL_DEPTH: Final = 50


def check_calls(ops: Mapping[str, Op], report: Report) -> None:
    """Refuse formulas that call each other in a circle, or in too long a chain."""
    graph = {name: op.calls for name, op in ops.items() if op.formula}
    depths: dict[str, int] = {}
    for root in graph:
        # The way from the root, each op with the callees that are left to visit.
        path = {} if root in depths else {root: iter(graph[root])}
        while path:
            name = next(reversed(path))
            callee = next(path[name], None)
            if callee is None:
                path.popitem()
                below = [depths.get(each, 0) for each in graph[name]]
                depths[name] = 1 + max(below, default=0)
                if depths[name] == MAX_CALL_DEPTH + 1:
                    message = f"formulas call each other over {MAX_CALL_DEPTH} deep"
                    hint = "write some of them as the steps of one formula"
                    _refuse(ops[name], "E105", message, hint, report)
            elif callee in path:
                circle = [callee]
                while callee in path:
                    circle.append(path.popitem()[0])
                depths |= dict.fromkeys(circle, 0)
                _refuse_circle(circle[::-1], ops, report)
            elif callee in graph and callee not in depths:
                path[callee] = iter(graph[callee])


def _refuse_circle(circle: list[str], ops: Mapping[str, Op], report: Report) -> None:
    shown = circle if len(circle) < 10 else [*circle[:8], "...", circle[-1]]
    message = f"formulas call each other in a circle: {' -> '.join(shown)}"
    hint = "give one of them a kernel instead of its formula"
    for name in circle[1:]:
        _refuse(ops[name], "E405", message, hint, report)


def _refuse(op: Op, code: str, message: str, hint: str, report: Report) -> None:
    first = op.spec.formula[0].value if op.spec.formula else op.spec.invoke
    report.entry = op.name
    report.add(code, first.span if first else op.spec.span, message, hint)


def leave_out_dependents(ops: Mapping[str, Op], report: Report) -> None:
    """An op cannot stay if its formula calls, or it is the gradient of, one at fault."""
    users: dict[str, list[str]] = {}
    for name, op in ops.items() if report.faulty else ():
        batched = [callee for step in op.batch for callee in step.value.calls]
        # Without its declared gradient, an op would silently get another or none.
        for needed in filter(None, (*op.calls, *batched, op.forward, op.backward)):
            users.setdefault(needed, []).append(name)
    waiting = sorted(name for name in report.faulty if name)
    for cause in waiting:
        for name in users.get(cause, ()):
            if name not in report.faulty:
                report.leave_out(name, cause)
                waiting.append(name)
