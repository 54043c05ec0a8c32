"""One entry, resolved into an op."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from opwright.codegen.analyse import arrays, bodies, inference, leading, signature
from opwright.codegen.analyse.checks import resolve_checks
from opwright.codegen.analyse.scope import Context, Scope, refuse_ambiguous
from opwright.codegen.analyse.targets import (
    check_onnx_line,
    check_pattern,
    check_targets,
)
from opwright.codegen.diagnostics import Report, suggest
from opwright.codegen.model.resolved import (
    BATCH_SIZE,
    Assignment,
    Binding,
    Callee,
    Code,
    Function,
    Link,
    Op,
)
from opwright.codegen.model.spec import KernelSpec, Name, OpSpec, Step
from opwright.codegen.model.spelling import IMPORT_SUPPORT


class Resolver(NamedTuple):
    context: Context
    report: Report
    kernels_package: str
    rules_package: str

    def resolve(self, spec: OpSpec, link: Link | None) -> Op:
        op = self._outline(spec, link)
        scope = Scope(
            self.context,
            self.report,
            statics=frozenset([attr.name for attr in op.attrs]),
            metas=frozenset([p.name for p in op.inputs]),
            lists=frozenset([p.name for p in op.inputs if p.is_list]),
        )
        _check_composite(op, self.report)
        if line := dict(spec.mapper).get("onnx"):
            check_onnx_line(op, line, self.report)
        check_targets(spec, self.report)
        if spec.pattern:
            check_pattern(op, spec.pattern, self.context, self.report)
        # Each part is tried by itself, so that one mistake hides no other.
        for part in self._with_body, self._with_rules, resolve_checks:
            with self.report:
                if fields := part(op, scope):
                    op = op._replace(**fields)
        for function in op.rule, *[kernel.function for kernel in op.kernels]:
            if function:
                refuse_ambiguous(function.name, function.module, spec.span, self.report)
        return op

    def brings_implementation(self, spec: OpSpec) -> bool:
        kernel = spec.kernel
        if spec.formula or (kernel and kernel.expr):
            return True
        name = kernel.func.text if kernel and kernel.func else _impl_name(spec)
        return (name or spec.name) in self.context.libraries[0].kernels

    def _outline(self, spec: OpSpec, link: Link | None) -> Op:
        report, own = self.report, self.context.libraries[0]
        inputs, attrs, outputs = signature.resolve_signature(spec, report)
        shared = signature.resolve_pairs("view", spec, report)
        is_view = signature.is_view(spec)
        gradient_of: tuple[str | None, ...] = ()
        if link and len(link.arguments) == len(spec.params):
            names = {
                b: p.name for b, p in zip(link.arguments, spec.params, strict=True)
            }
            gradient_of = tuple(names.get(Binding("input", at)) for at in link.targets)
        if spec.align:
            integers = [attr.name for attr in attrs if attr.type == "int"]
            signature.known_names(
                "align", [spec.align], "int attribute", integers, report
            )
            if len(inputs) < 2 or any(p.is_list or p.optional for p in inputs[:2]):
                message = "`align` needs two tensors first"
                report.add("E308", spec.align.span, message, "remove it")
        defines_tensor = len(self.context.libraries) == 1
        return Op(
            spec.name,
            "backward" if spec.is_backward else "",
            spec,
            inputs,
            attrs,
            outputs,
            tuple([p.name for p in inputs] + [attr.name for attr in attrs]),
            backward=spec.backward.text if spec.backward else None,
            link=link,
            gradient_of=gradient_of,
            inplace=signature.resolve_pairs("inplace", spec, report),
            inplace_name=signature.inplace_name(spec, own.ops),
            updates=() if is_view else shared,
            view=is_view,
            align=spec.align.text if spec.align else None,
            methods=signature.resolve_methods(spec, defines_tensor, report),
        )

    def _with_body(self, op: Op, scope: Scope) -> dict[str, Any]:
        spec = op.spec
        fields: dict[str, Any] = {}
        steps, kernel = spec.formula, spec.kernel
        if spec.invoke and steps:
            message = "`invoke` is itself a formula"
            self.report.add("E308", spec.invoke.span, message, "keep one of the two")
        elif spec.invoke and (name := _impl_name(spec)):
            assert isinstance(spec.invoke.tree, ast.Call)
            passed = [a for a in spec.invoke.tree.args if isinstance(a, ast.Name)]
            params = tuple(Name(a.id, spec.invoke.span_of(a)) for a in passed)
            kernel = KernelSpec(
                spec.invoke.span, Name(name, spec.invoke.span), param=params
            )
        elif spec.invoke:
            steps = (Step((), spec.invoke),)
        if not steps or kernel:
            kernel = kernel or KernelSpec(spec.span)
            home = self.kernels_package
            fields["select"] = bodies.resolve_selectors(op, kernel, self.report)
            fields["kernels"] = bodies.resolve_kernels(op, kernel, scope, home)
        inner = scope._replace(tensors=scope.metas, metas=frozenset(), calls_ops=True)
        if spec.batch:
            if BATCH_SIZE in op.arguments:
                message = f"in `batch`, {BATCH_SIZE} is the size of the batch"
                span = spec.batch[0].value.span
                self.report.add("E204", span, message, "rename the argument")
            sized = inner._replace(statics=inner.statics | {BATCH_SIZE})
            fields["batch"] = bodies.resolve_formula(op, spec.batch, sized)
        if steps:
            inner = inner._replace(sizes=inference.input_sizes(op))
            formula = bodies.resolve_formula(op, steps, inner)
            for step in () if spec.is_backward else formula:
                # Its gradient would be dropped. A rule may want only its meta.
                if "_rules_" not in step.value.text:
                    bodies.refuse_unsaved(op, "formula", step.value, self.report)
            return fields | {"formula": formula}
        if not self.brings_implementation(spec) and (match := self._match(spec)):
            return self._delegated(op, match) | {"batch": fields.get("batch", ())}
        return fields

    def _match(self, spec: OpSpec) -> Callee | None:
        """The imported op that has this entry's name and signature."""
        for library in self.context.libraries[1:]:
            if (other := library.ops.get(spec.name)) is None:
                continue
            own = self.context.libraries[0].ops[spec.name]
            count = len(own.params)
            extra = other.params[count:]
            if _outline_of(own, count) == _outline_of(other, count) and not any(
                required or kind[0] == "T" for _, kind, required in extra
            ):
                return other
        return None

    def _delegated(self, op: Op, match: Callee) -> dict[str, Any]:
        arguments = "".join(f", {name}" for name in op.arguments)
        code = Code(
            f'_rt.delegate("{match.library}.{match.name}"{arguments})',
            frozenset(op.arguments),
            imports=frozenset([IMPORT_SUPPORT]),
        )
        outputs = tuple(p.name for p in op.outputs)
        step = Assignment(outputs, code, frozenset(range(len(outputs))))
        return {"formula": (step,), "runs_as": match, "updates": (), "view": match.view}

    def _with_rules(self, op: Op, scope: Scope) -> dict[str, Any]:
        spec, report = op.spec, self.report
        infer, kernel = spec.infer_meta, spec.kernel
        has_formula = bool(op.formula or spec.formula)
        fields: dict[str, Any] = {}
        shape = infer.shape
        elementwise = spec.elementwise or bool(
            kernel
            and kernel.expr
            and op.inputs
            and op.outputs
            and not kernel.let
            and not any(p.is_list for p in op.tensors.values())
            and arrays.is_elementwise(kernel.expr.tree)
        )
        params = op.arguments
        if infer.param is not None:
            # Paddle's sparse ops pass a literal `false` too.
            known = [*params, "true", "false"]
            params = signature.known_names(
                "infer_meta.param", infer.param, "argument", known, report
            )
            params = tuple(p if p in op.arguments else p.title() for p in params)
        if infer.func and shape:
            message = "give either `shape` or `func`"
            report.add("E308", shape.span, message, "remove one")
        is_gradient = bool(op.gradient_of) and all(op.gradient_of)
        function = None
        if infer.func:
            function = self._rule(infer.func.text, params)
            if function.is_missing and spec.formula:
                message = (
                    f"there is no rule {function.name}, so the formula gives the metas"
                )
                hint = suggest(function.name, self.context.names("rules"), "remove it")
                report.add("W503", infer.func.span, message, hint)
            if function.is_missing and (has_formula or is_gradient) or op.runs_as:
                function = None
        elif shape is None and elementwise and not is_gradient:
            shape = inference.broadcast_signature(op)
        elif shape is None and not (has_formula or is_gradient) and op.outputs:
            if kernel and kernel.expr:
                hint = "add `infer_meta:` with `shape: x[n, d] -> out[n]`"
                report.add("E109", kernel.span, "the op has no shape rule", hint)
            function = self._rule(f"{op.name}_meta", params)
        if infer.param and not (infer.func or function):
            message = "`param` serves only `func`"
            report.add("W503", infer.param[0].span, message, "remove it")
        rule = inference.resolve_shape(op, shape, scope)
        needs_dtypes = bool(rule.shapes) and not has_formula and not is_gradient
        dtype = inference.resolve_dtype(op, scope, needs_dtypes, has_formula)
        if is_gradient and not has_formula and function is None:
            likes = [name or "" for name in op.gradient_of]
            shapes, dtypes = inference.like_inputs(likes)
            rule = rule._replace(shapes=rule.shapes or shapes)
            dtype = dtype._replace(dtypes=dtype.dtypes or dtypes)
        codes = [*rule.shapes, *(code for code, _ in rule.checks)]
        codes += [step.value for each in op.kernels for step in each.let]
        read = {name for code in codes for name in code.reads}
        read.update(function.params if function else ())
        if has_formula and not (op.kernels and (function or rule.shapes)):
            read.update(op.arguments)  # the formula is followed once for each plan
        if any(attr.per_call and attr.name not in read for attr in op.attrs):
            fields["attrs"] = tuple(
                a._replace(keyed=a.name in read) if a.per_call else a for a in op.attrs
            )
        return fields | {
            "shape": rule,
            "dtype": dtype,
            "rule": function,
            "elementwise": elementwise,
            "stackable": not elementwise and _is_stackable(op, rule.pattern),
        }

    def _rule(self, name: str, params: tuple[str, ...]) -> Function:
        return bodies.hand_written(
            "rules", name, params, self.context, self.rules_package
        )


def _check_composite(op: Op, report: Report) -> None:
    composite = op.spec.composite
    if composite and isinstance(composite.tree, ast.Call):
        known = [*op.arguments, *(p.name for p in op.outputs)]
        for arg in composite.tree.args:
            if isinstance(arg, ast.Name) and arg.id not in known:
                message = f"`composite` passes {arg.id}, which this op does not have"
                hint = suggest(arg.id, known)
                report.add("W501", composite.span_of(arg), message, hint)


def _outline_of(callee: Callee, count: int) -> object:
    """What must be equal for two ops to match, in their first `count` arguments."""
    params = [(n, t.replace("IntArray", "int[]")) for n, t, _ in callee.params[:count]]
    return callee.namespace, params, [is_list for is_list, _ in callee.outputs]


def _is_stackable(op: Op, pattern: Any) -> bool:
    kernel = op.spec.kernel
    if not (kernel and kernel.expr) or kernel.let or len(pattern) < len(op.inputs):
        return False
    # A list would broadcast as an array does, and an output has the batch's shape.
    is_plain = not any(p.is_list for p in op.spec.params)
    is_plain &= not any(out.is_list for out in op.outputs)
    names = {n.id for n in ast.walk(kernel.expr.tree) if isinstance(n, ast.Name)}
    is_plain &= names.isdisjoint(out.name for out in op.outputs)
    return is_plain and leading.is_stackable(kernel.expr.tree, pattern)


def _impl_name(spec: OpSpec) -> str | None:
    """The hand-written function that Paddle's `invoke: name_impl(...)` calls."""
    match spec.invoke.tree if spec.invoke else None:
        case ast.Call(ast.Name(name)) if name.endswith("_impl"):
            return name
    return None
