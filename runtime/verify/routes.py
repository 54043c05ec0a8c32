"""The other ways to run an op. Each must give what the eager call gives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core import dispatch
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.formulas import run_formula
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import flatten
from opwright.runtime.verify.cases import Case, arrays_of
from opwright.runtime.verify.outcomes import Failure, Inapplicable
from opwright.runtime.verify.tolerances import same_results

Route = Callable[[Case, Values], Values]  # from input tensors to every output


def _call(case: Case, function: Callable[..., object], tensors: Values) -> Values:
    """Every output, where the function hides the intermediate ones."""
    case.rewind()
    result = function(*tensors, *case.attrs)
    shown = [out.name for out in case.op.outputs if not out.intermediate]
    values = result if isinstance(result, tuple) else (result,)
    found = dict(zip(shown, values, strict=False))
    return tuple(found.get(out.name) for out in case.op.outputs)


def through_wrapper(case: Case, tensors: Values) -> Values:
    if case.op.name.endswith("_"):
        return case.apply(tensors)
    return _call(case, case.op.function, tensors)


def through_formula(case: Case, tensors: Values) -> Values:
    case.rewind()
    return run_formula(case.op, tensors, case.call)


def in_other_layout(case: Case, tensors: Values) -> Values:
    return case.apply(case.but(strided=not case.strided).tensors())


def with_tensor_attributes(case: Case, tensors: Values) -> Values:
    """This is how a variant of a kernel is reached."""
    attrs = [
        asarray(np.array(value), device=case.device) if attr.type == "Scalar" else value
        for attr, value in zip(case.op.attrs, case.attrs, strict=True)
    ]
    case.rewind()
    return dispatch.apply(case.op, (*tensors, *attrs))


def agrees(route: Route) -> Callable[[Case], None]:
    """The check that `route` gives the eager results."""

    def check(case: Case) -> None:
        got = arrays_of(route(case, case.tensors()))
        triples = zip(case.op.outputs, got, case.outputs, strict=True)
        wanted = [
            None if out.intermediate and g is None else w for out, g, w in triples
        ]
        same_results(case, got, tuple(wanted))

    return check


def check_calls(case: Case) -> None:
    """Every spelling of one eager call."""
    op = case.op
    checks = {
        "through the wrapper": agrees(through_wrapper),
        "in another memory layout": agrees(in_other_layout),
    }
    if any(attr.type == "Scalar" for attr in op.attrs):
        checks["with tensors as attributes"] = agrees(with_tensor_attributes)
    if op.inplace:
        checks["in place"] = _check_in_place
    if op.align:
        checks[f"with another `{op.align}`"] = _check_aligned
    for how, check in checks.items():
        try:
            check(case)
        except Inapplicable:
            continue
        except Failure as failure:
            raise Failure(f"{how}, {failure}") from None


def _check_in_place(case: Case) -> None:
    op = case.op
    twin = getattr(op.namespace.part("ops"), op.name.removesuffix("_") + "_", None)
    names = [out.name for out in op.outputs]
    places = [
        (op.arguments.index(source), names.index(out)) for source, out in op.inplace
    ]
    olds = flatten(case.inputs[at] for at, _ in places)
    news = flatten(case.outputs[at] for _, at in places)
    if twin is None or [(a.shape, a.dtype) for a in olds] != [
        (a.shape, a.dtype) for a in news
    ]:
        raise Inapplicable
    tensors = case.tensors()
    _call(case, twin, tensors)
    stored = list(case.outputs)
    for source, at in places:
        stored[at] = arrays_of(tensors)[source]
    same_results(case, tuple(stored), case.outputs)


def _check_aligned(case: Case) -> None:
    """One column of the second input, placed at axis 0 or reshaped by hand."""
    op, (x, y, *rest) = case.op, case.inputs
    if x.shape != y.shape or x.ndim < 2 or not x.size:
        raise Inapplicable
    column = y[(slice(None), *[slice(1)] * (y.ndim - 1))]
    attrs = [
        0 if a.name == op.align else v
        for a, v in zip(op.attrs, case.attrs, strict=True)
    ]
    placed = case.but(inputs=(x, column.ravel(), *rest), attrs=tuple(attrs))
    by_hand = case.but(inputs=(x, column, *rest))
    pairs = zip(placed.outputs, by_hand.outputs, strict=True)
    got = tuple(
        a.reshape(b.shape) if a.shape == column.shape[:1] else a for a, b in pairs
    )
    same_results(by_hand, got, by_hand.outputs, "an explicit reshape")
