"""Formulas and kernels, resolved."""

from __future__ import annotations

import ast
import re

from opwright.codegen.analyse import arrays
from opwright.codegen.analyse.scope import Context, Scope
from opwright.codegen.analyse.signature import known_names
from opwright.codegen.diagnostics import Report, SpecError, suggest
from opwright.codegen.model.resolved import (
    Assignment,
    Code,
    Function,
    Kernel,
    Op,
    helpers_of,
)
from opwright.codegen.model.spec import DTYPES, UNUSED, KernelSpec, Name, Step

# In the names of NumPy and SciPy; an output may well be called `saved_mean`.
_IMPURE = re.compile(r"random|rvs|qmc|load|save(?!d)|file|txt|memmap")


def resolve_formula(
    op: Op, steps: tuple[Step, ...], scope: Scope
) -> tuple[Assignment, ...]:
    """The steps in order, each with the outputs that depend on it."""
    report = scope.report
    outputs = tuple(p.name for p in op.outputs)
    tensors, statics = set(scope.tensors), set(scope.statics)  # they grow step by step
    scope = scope._replace(tensors=tensors, statics=statics, assigned=_targets(steps))
    single = [(p.name,) for p in op.outputs if not p.is_list]
    assignments = []
    spans = {}
    for step in steps:
        code = scope.compile(step.value)
        targets = step.names or outputs
        _check_count(step, len(targets), targets[:1] in single, scope)
        for name, span in step.targets:
            if name in tensors or name in statics:
                message = f"{name} already has a value"
                report.add("E204", span, message, "give this step another name")
            spans[name] = span
        is_static = code.is_static and set(targets).isdisjoint(outputs)
        (statics if is_static else tensors).update(set(targets) - {UNUSED})
        assignments.append(Assignment(targets, code))
    needed = {name: {at} for at, name in enumerate(outputs)}
    for at, assignment in reversed(list(enumerate(assignments))):
        feeds = set().union(*(needed.get(name, ()) for name in assignment.targets))
        assignments[at] = assignment._replace(feeds=frozenset(feeds))
        for name in assignment.value.names:
            needed.setdefault(name, set()).update(feeds)
        if not feeds and outputs and report.entry not in report.faulty:
            first = min(assignment.targets, key=lambda name: name == UNUSED)
            hint = suggest(first, _meant(op), "use it in a later step, or remove it")
            report.add(
                "E407", spans[first], f"{first} is no output, and is not used", hint
            )
    for name in outputs:
        if name not in tensors and report.entry not in report.faulty:
            message = f"no step gives a value for {name}"
            report.add(
                "E407", steps[0].value.span, message, f"add a step `{name}: ...`"
            )
    return tuple(assignments)


def _targets(steps: tuple[Step, ...]) -> frozenset[str]:
    return frozenset([name for step in steps for name in step.names]) - {UNUSED}


def _meant(op: Op) -> list[str]:
    return [p.name for p in op.outputs] + [
        f"{p.name}_grad" for p in op.inputs if op.link
    ]


def _check_count(step: Step, wanted: int, is_result: bool, scope: Scope) -> None:
    """Refuse an expression that plainly gives more or fewer values than are named."""
    tree, count = step.value.tree, wanted
    if isinstance(tree, ast.Tuple) and (wanted > 1 or not step.targets):
        is_open = any(isinstance(each, ast.Starred) for each in tree.elts)
        count = wanted if is_open else len(tree.elts)
    elif isinstance(tree, ast.BinOp | ast.Compare) and not step.targets:
        count = 1
    elif isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
        callee = scope.context.op(tree.func.id) if scope.calls_ops else None
        shown = (
            [is_list for is_list, hidden in callee.outputs if not hidden]
            if callee
            else []
        )
        if shown and shown != [True] and (wanted > 1 or is_result or not step.targets):
            count = len(shown)
    if count != wanted and wanted:
        message = f"this gives {count} of the {wanted} values that are needed"
        hint = "give one for each name"
        if count > wanted:
            message = f"this gives {count} values, for {wanted}"
            hint = "index it, or name each in a step, with `_` for those not needed"
        raise SpecError("E407", step.value.span, message, hint)


def hand_written(
    package: str, name: str, params: tuple[str, ...], context: Context, home: str
) -> Function:
    """The function `name` of the library's `kernels` or `rules`, or its future stub."""
    own = context.libraries[0]
    # Only rules carry over from other libraries: a kernel is tied to its op's spec.
    module = (
        context.module_of(package, name)
        if package == "rules"
        else own.kernels.get(name)
    )
    return Function(name, module or f"{home}.{name}", params, module is None)


def resolve_kernels(
    op: Op, spec: KernelSpec, scope: Scope, home: str
) -> tuple[Kernel, ...]:
    name = spec.func.text if spec.func else op.name
    kernels = [_kernel(op, spec, name, scope, home)]
    for variant, other in spec.variants:
        if not other.tensors:
            hint = "add `tensors:` with the attributes that it takes as arrays"
            raise SpecError("E109", variant.span, "nothing selects this variant", hint)
        kernels.append(_kernel(op, other, f"{name}.{variant.text}", scope, home))
    return tuple(kernels)


def _kernel(op: Op, spec: KernelSpec, name: str, scope: Scope, home: str) -> Kernel:
    report = scope.report
    inputs, outputs = [p.name for p in op.inputs], [p.name for p in op.outputs]
    numbers = [attr.name for attr in op.attrs if attr.per_call]
    kernel = Kernel(
        name,
        tensors=known_names(
            "tensors", spec.tensors, "Scalar attribute", numbers, report
        ),
        host=known_names("host", spec.host, "input", inputs + numbers, report),
        open_dtype=spec.open_dtype,
        fresh=spec.fresh,
    )
    if spec.expr is None:
        params = op.arguments
        if spec.param is not None:
            known = [*params, *outputs]
            params = known_names("kernel.param", spec.param, "argument", known, report)
        if spec.let:
            report.add("E308", spec.span, "`let` serves only `expr`", "add `expr`")
        params = tuple(dict.fromkeys(params))
        function = hand_written(
            "kernels", name.replace(".", "_"), params, scope.context, home
        )
        return kernel._replace(function=function)
    if spec.func or spec.param is not None:
        message = "a kernel is either `expr`, or `func` with its `param`"
        report.add("E308", spec.expr.span, message, "remove one")
    modules = ("xp", "xsp", "math", "rules", "kernels")
    metas, statics = {*scope.metas, *outputs}, set(scope.statics)
    scope = scope._replace(
        metas=metas, statics=statics, modules=modules, assigned=_targets(spec.let)
    )
    let = []
    for step in spec.let:
        if taken := [each for each in step.names if each in metas or each in statics]:
            message = f"{min(taken)} already has a value"
            report.add("E204", step.targets[0].span, message, "use another name")
        let.append(Assignment(step.names, scope.compile(step.value)))
        statics.update(set(step.names) - {UNUSED})
    scope = scope._replace(tensors=frozenset(inputs), metas=frozenset(outputs))
    code = scope.compile(spec.expr)
    refuse_unsaved(op, "kernel", code, report)
    tree = spec.expr.tree
    is_sure = arrays.is_fresh(tree) and arrays.is_steady(tree, inputs, numbers)
    return kernel._replace(
        expr=code,
        let=tuple(let),
        fresh=spec.fresh or op.view or is_sure,
        silent=arrays.is_silent(tree),
        helpers=_helpers([code, *[step.value for step in let]]),
        alias=arrays.alias_of(tree, inputs + numbers, scope.statics),
    )


def refuse_unsaved(op: Op, reader: str, code: Code, report: Report) -> None:
    for unsaved in op.spec.no_need_buffer:
        if unsaved.text in code.reads:
            message = f"the {reader} reads the data of {unsaved.text}"
            report.add("E308", unsaved.span, message, "remove it from `no_need_buffer`")


def _helpers(codes: list[Code]) -> tuple[str, ...] | None:
    """The hand-written modules that these call. None if they may draw or use files."""
    if any([_IMPURE.search(code.text) for code in codes]):
        return None
    return helpers_of(codes)


def resolve_selectors(
    op: Op, spec: KernelSpec, report: Report
) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The arguments that pick the kernel's dtype and layout."""

    def dtype_or_argument(name: Name) -> tuple[str, ...]:
        dtype = name.text.removeprefix("DataType::").lower()
        if name.text.startswith("DataType::") and dtype in DTYPES:
            return (dtype,)
        if (
            name.text[0].isupper()
            and name.text not in op.arguments
            and ":" not in name.text
        ):
            message = f"{name.text} is C++, so the first input picks the kernel"
            report.add("W502", name.span, message, "name an argument instead")
            return ()
        typed = [p.name for p in op.inputs] + [
            a.name for a in op.attrs if a.type == "DataType"
        ]
        return known_names(
            "kernel.data_type", [name], "input or DataType", typed, report
        )

    if spec.backend:
        known_names("kernel.backend", spec.backend, "argument", op.arguments, report)
    selectors = {
        "dtype": sum(map(dtype_or_argument, spec.data_type), ()),
        "layout": known_names(
            "kernel.layout", spec.layout, "argument", op.arguments, report
        ),
    }
    return tuple((part, names) for part, names in selectors.items() if names)
