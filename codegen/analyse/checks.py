"""The keys that only `verify` reads, resolved."""

from __future__ import annotations

import ast
from typing import Any

from opwright.codegen.analyse.scope import Scope
from opwright.codegen.analyse.signature import known_names
from opwright.codegen.model.resolved import JUDGES, Assignment, Op
from opwright.codegen.model.spec import Step

_MODULES = ("np", "scipy", "mpmath", "math", "references")


def resolve_checks(op: Op, of_metas: Scope) -> dict[str, Any]:
    """The fields of `op` that come from those keys."""
    spec, report = op.spec, of_metas.report
    keys = spec.reference, spec.surrogate, spec.samples, spec.domain, spec.property
    if not any(keys):
        return {}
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
        "reference": spec.reference and scope.compile(spec.reference),
        "surrogate": spec.surrogate and scope.compile(spec.surrogate),
        "samples": tuple(tuple(map(sample, case)) for case in spec.samples),
    }
