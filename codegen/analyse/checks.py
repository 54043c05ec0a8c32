"""The keys that only `verify` reads, resolved."""

from __future__ import annotations

import ast
from typing import Any

from opwright.codegen.analyse.bodies import resolve_formula
from opwright.codegen.analyse.inference import input_sizes
from opwright.codegen.analyse.scope import Scope
from opwright.codegen.analyse.signature import known_names
from opwright.codegen.model.resolved import JUDGES, Assignment, Code, Op
from opwright.codegen.model.spec import Step

_MODULES = ("np", "scipy", "mpmath", "math", "references")


def resolve_checks(op: Op, of_metas: Scope) -> dict[str, Any]:
    """The fields of `op` that come from those keys."""
    spec, report = op.spec, of_metas.report
    keys = spec.reference, spec.surrogate, spec.samples, spec.domain, spec.property
    if not any(keys):
        return {}
    of_metas = of_metas._replace(sizes=input_sizes(op))
    scope = of_metas._replace(
        tensors=of_metas.metas, metas=frozenset(), modules=_MODULES
    )
    of_results = scope._replace(tensors=frozenset(op.tensors), functions=JUDGES)
    bare = Scope(scope.context, report, frozenset(["rng"]), modules=("np", "math"))

    def sample(step: Step) -> Assignment:
        names = known_names("samples", step.targets, "argument", op.arguments, report)
        return Assignment(names, bare.compile(step.value))

    bounded = [name for name, _ in spec.domain]
    known_names("domain", bounded, "argument", op.arguments, report)
    return {
        "domain": tuple(
            (name.text, tuple(map(of_metas.compile, ends)))
            for name, ends in spec.domain
        ),
        "properties": tuple(
            (of_results.compile(each), ast.unparse(each.tree)) for each in spec.property
        ),
        "reference": _definition(op, spec.reference, scope),
        "surrogate": _definition(op, spec.surrogate, scope),
        "samples": tuple(tuple(map(sample, case)) for case in spec.samples),
    }


def _definition(
    op: Op, steps: tuple[Step, ...], scope: Scope
) -> tuple[Assignment, ...]:
    """A `reference` or `surrogate`, which may leave out the intermediate outputs."""
    named = {name for step in steps for name in step.names}
    if not named:
        return tuple([Assignment((), scope.compile(step.value)) for step in steps])
    if not any(out.intermediate and out.name in named for out in op.outputs):
        op = op._replace(outputs=op.shown)
    result = Code(", ".join(out.name for out in op.outputs))
    return *resolve_formula(op, steps, scope), Assignment((), result)
