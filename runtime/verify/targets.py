"""The checks of `verify --target`: an op in another framework against the eager op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.errors import GradientError
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tracing import arranged, flatten, map_tensors
from opwright.runtime.frameworks.driver import Driver, Function
from opwright.runtime.verify import checks, spec
from opwright.runtime.verify.cases import Case, arrays_of, owners, widen
from opwright.runtime.verify.differences import directions
from opwright.runtime.verify.outcomes import Check, Failure, Inapplicable, Unchecked
from opwright.runtime.verify.properties import check_property
from opwright.runtime.verify.routes import agrees
from opwright.runtime.verify.smooth import has_gradient, smooth
from opwright.runtime.verify.tolerances import (
    agree,
    magnitude,
    mismatch,
    relative,
)
from opwright.runtime.verify.transforms import same_as_loop

OWN = Driver()


@cache
def target_checks(target: str) -> tuple[Check, ...]:
    """`target` has a `driver` module beside its framework."""
    driver = import_module(f"opwright.runtime.frameworks.{target}.driver").DRIVER
    few, at_kinks = checks.few, checks.of_kind("zero", "ties")

    def awkward(cases: list[Case]) -> list[Case]:
        return [case for case in cases if case.kind != "ordinary"]

    def for_values(cases: list[Case]) -> list[Case]:
        is_random = bool(cases) and cases[0].op.random
        return few(4)(cases) + (
            checks.of_kind("enlarged")(cases) if is_random else few(4, awkward)(cases)
        )

    def for_gradients(cases: list[Case]) -> list[Case]:
        kinks = few(2, lambda cases: checks.widest(at_kinks(cases)))
        return few(2, checks.for_differences)(cases) + kinks(cases)

    def is_fixed(op: Op) -> bool:
        return not op.random

    def is_smooth(op: Op) -> bool:
        return has_gradient(op) and not op.random

    one = few(1, checks.for_differences)
    rows: list[tuple[str, Any, checks.Selector, Callable[[Op], bool]]] = [
        ("values", _values, for_values, lambda op: True),
        ("compiled", _compiled, one, is_fixed),
        ("gradient", partial(_derivative, _gradient), for_gradients, is_smooth),
        ("second", partial(_derivative, _second), one, is_smooth),
        ("jvp", partial(_derivative, _tangent), one, is_smooth),
        ("vmap", _vmap, one, lambda op: is_fixed(op) and not op.name.endswith("_")),
    ]

    def within(run: Callable[[Driver, Case], None], case: Case) -> None:
        with driver.session():
            run(driver, case)

    return tuple(
        Check(
            f"{target}.{name}", partial(within, run), select, applies, name == "values"
        )
        for name, run, select, applies in rows
    )


def _function(driver: Driver, case: Case) -> Function:
    """The generated wrapper, from every input tensor to every tensor that it shows."""
    op = case.op
    module = import_module(f"{op.namespace.library}.generated.{driver.name}")
    wrapper, like = getattr(module, op.name), case.inputs
    attrs = [str(v) if isinstance(v, np.dtype) else v for v in case.attrs]
    extra = driver.extras(op)
    # Only what PyTorch's compiler can follow is left for the call.
    places = arranged(list(range(len(flatten(like)))), like)

    def function(*tensors: Any) -> list[Any]:
        results = wrapper(*map_tensors(lambda at: tensors[at], places), *attrs, **extra)
        return flatten(results if isinstance(results, tuple) else [results])

    return function


def _shown(case: Case) -> list[int]:
    """The positions among the output tensors of those that a wrapper returns."""
    outputs = enumerate(owners(case.outputs))
    return [at for at, owner in outputs if not case.op.outputs[owner].intermediate]


def _completed(case: Case, arrays: Sequence[Array]) -> Values:
    """Every output, with the eager call's for those that a wrapper does not return."""
    if len(arrays) != len(shown := _shown(case)):
        raise Failure(
            f"it gives {len(arrays)} tensors, but the eager call {len(shown)}"
        )
    given = dict(zip(shown, arrays, strict=True))
    eager = enumerate(flatten(case.outputs))
    return arranged([given.get(at, array) for at, array in eager], case.outputs)


def _run(driver: Driver, case: Case, function: Function) -> Values:
    results = function(*map(driver.tensor, flatten(case.inputs)))
    if case.kind == "refused":
        return ()
    return _completed(case, list(map(driver.array, results)))


def _values(driver: Driver, case: Case) -> None:
    function = _function(driver, case)
    if not case.op.random or case.kind == "refused":
        return _agrees(driver, case, function)
    got = _run(driver, case, function)
    kinds = [[(a.shape, a.dtype) for a in flatten(v)] for v in (got, case.outputs)]
    if kinds[0] != kinds[1]:
        raise Failure(
            f"the results are {kinds[0]}, but the eager call gives {kinds[1]}"
        )
    if not spec.part(case.op, "property"):
        raise Unchecked("it draws other numbers there, and has no `property`")
    if len(_shown(case)) < len(flatten(got)):
        raise Unchecked("its `property` reads a random output that is not returned")
    check_property(case, got)


def _agrees(driver: Driver, case: Case, function: Function) -> None:
    def run(*tensors: Any) -> Values:
        given = case.but(inputs=map_tensors(np.ndarray.copy, arrays_of(tensors)))
        return map_tensors(asarray, _run(driver, given, function))

    agrees(lambda _: run)(case)


def _compiled(driver: Driver, case: Case) -> None:
    _refuse_unknown_sizes(case)
    _agrees(driver, case, driver.compiled(_function(driver, case)))


def _refuse_unknown_sizes(case: Case) -> None:
    if any(meta.symbolic for meta in flatten(case.inferred)):
        raise Inapplicable


def _vmap(driver: Driver, case: Case) -> None:
    _refuse_unknown_sizes(case)
    if not (leaves := flatten(case.inputs)):
        raise Inapplicable
    function = driver.vmap(_function(driver, case))

    def mapped(batch: list[Array]) -> list[Array]:
        return list(map(driver.array, function(*map(driver.tensor, batch))))

    same_as_loop(case, dict.fromkeys(range(len(leaves)), 0), mapped, _completed)


def _line(driver: Driver, point: list[Any]) -> list[Any]:
    return list(map(driver.tensor, directions(list(map(driver.array, point)), 1)))


def _gradient(driver: Driver, f: Function, point: list[Any], weights: list[Any]) -> Any:
    return driver.vjp(f, point, weights)


def _second(driver: Driver, f: Function, point: list[Any], weights: list[Any]) -> Any:
    return driver.vjp(
        lambda *at: driver.vjp(f, at, weights), point, _line(driver, point)
    )


def _tangent(driver: Driver, f: Function, point: list[Any], weights: list[Any]) -> Any:
    return driver.jvp(f, point, _line(driver, point))


def _derivative(take: Callable[..., Any], driver: Driver, case: Case) -> None:
    """A derivative there equals ours, which the plain checks hold to differences."""
    f, leaves, shown = smooth(case), flatten(case.inputs), _shown(case)
    results = [at for at in f.results if at in shown]
    if not results:
        raise Inapplicable
    outputs = flatten(case.outputs)
    weights = directions([outputs[at] for at in results], 0)
    wrapper = _function(driver, case)

    def derivative(side: Driver, every: Function, scale: float = 1) -> list[Array]:
        def function(*tensors: Any) -> list[Any]:
            given = dict(zip(f.chosen, tensors, strict=True))
            inputs = [
                given[at] if at in given else side.tensor(array)
                for at, array in enumerate(leaves)
            ]
            found = every(*inputs)
            return [found[shown.index(at)] for at in results]

        point = [side.tensor(np.asarray(a * scale, a.dtype)) for a in f.point]
        found = take(side, function, point, list(map(side.tensor, weights)))
        return list(map(side.array, found))

    def eager(*tensors: Any) -> list[Any]:
        found = flatten(case.apply(arranged(tensors, case.inputs)))
        return [found[at] for at in shown]

    try:
        wanted = derivative(OWN, eager)
    except GradientError as error:
        raise Unchecked(str(error)) from None
    if not any(each.size for each in wanted) or not all(
        np.isfinite(widen(each)).all() for each in wanted
    ):
        raise Unchecked("the derivative is empty or not finite at the values drawn")
    got = derivative(driver, wrapper)
    tolerance = 16 * relative(each.dtype for each in f.point + weights)
    allowed = tolerance * max(1, *[magnitude(widen(each)) for each in wanted])
    if case.kind != "ordinary":
        # Scaling keeps zeros and ties, and changes the rounding.
        again = zip(derivative(OWN, eager, 1 + tolerance / 64), wanted, strict=True)
        if not all(agree(a, widen(b), allowed).all() for a, b in again):
            raise Unchecked("rounding decides the derivative at the values drawn")
    for at, (mine, theirs) in enumerate(zip(got, wanted, strict=True)):
        if (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype):
            raise Failure(f"derivative {at} differs from ours in shape or dtype")
        if not (good := agree(mine, widen(theirs), allowed)).all():
            raise mismatch(f"derivative {at}", mine, theirs, good, "the eager op")
