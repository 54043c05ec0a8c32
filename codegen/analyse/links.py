"""Pairing each backward op of a library with its forward op."""

from __future__ import annotations

from opwright.codegen.analyse import gradients
from opwright.codegen.diagnostics import Report
from opwright.codegen.model.resolved import Link
from opwright.codegen.model.spec import Forward, Name, OpSpec


def link_gradients(specs: dict[str, OpSpec], report: Report) -> dict[str, Link]:
    """Bind each backward op, and complete in `specs` those of the short form."""
    links: dict[str, Link] = {}
    owners = {spec.backward.text: name for name, spec in specs.items() if spec.backward}
    backward = [name for name, spec in specs.items() if spec.is_backward]
    for name, spec in specs.items():
        report.entry = name
        if spec.backward:
            _check_backward(spec, spec.backward, specs, backward, report)
    # A backward op's signature may follow from another's, so forward ones go first.
    seen: set[str] = set()
    for name in backward:
        chain = []
        while name in specs and name not in seen and (said := specs[name].forward):
            seen.add(name)
            chain.append(name)
            name = said.name.text
        for each in reversed(chain):
            report.entry = each
            with report:
                if link := _bind(each, specs, owners.get(each), report):
                    links[each] = link
    return links


def _check_backward(
    spec: OpSpec,
    named: Name,
    specs: dict[str, OpSpec],
    known: list[str],
    report: Report,
) -> None:
    gradient = specs.get(named.text)
    if gradient is None or not (gradient.is_backward or gradient.args is None):
        hint = report.suggest(named.text, known, f"add `- backward_op: {named.text}`")
        report.add("E303", named.span, f"there is no backward op {named.text}", hint)
    elif gradient.forward and gradient.forward.name.text != spec.name:
        other = gradient.forward.name.text
        if other in specs:
            message = f"{named.text} is the gradient of {other}, not of {spec.name}"
            report.add("E305", named.span, message, "give each op its own backward op")


def _bind(
    name: str, specs: dict[str, OpSpec], owner: str | None, report: Report
) -> Link | None:
    spec = specs[name]
    assert spec.forward is not None
    said = spec.forward.name
    forward = specs.get(said.text)
    if forward is None:
        hint = (
            f"did you mean {owner}?"
            if owner
            else report.suggest(said.text, specs, "define it")
        )
        report.add("E304", said.span, f"there is no op {said.text}", hint)
        return None
    if forward.args is None or forward.output is None:
        if said.text in report.faulty:
            report.leave_out(name, said.text)
        else:
            message = "backward ops name each other as `forward`"
            report.add("E304", said.span, message, "name the op that it differentiates")
        return None
    signature = gradients.restated(spec, forward, report)
    if spec.args is None or spec.output is None:
        spec = gradients.complete(spec, signature, forward)
    specs[name] = spec = _inherit(spec, signature, forward)
    if forward.backward is None:  # naming it on either side is enough
        specs[said.text] = forward._replace(backward=Name(name, said.span))
    return gradients.bind(spec, signature, report)


def _inherit(spec: OpSpec, signature: Forward, forward: OpSpec) -> OpSpec:
    """`spec`, where the attributes that it shares mean what they mean in `forward`."""
    if not (forward.roles or forward.align or forward.enum):
        return spec
    theirs = zip(forward.params, signature.params or (), strict=True)
    names = {p.name for p in spec.params}
    shared = {real.name for real, said in theirs if real.name == said.name} & names
    declared = {r[0].text for r in spec.roles} | {name.text for name, _ in spec.enum}
    roles = [r for r in forward.roles if {r[0].text, r[2].text} <= shared - declared]
    enum = [each for each in forward.enum if each[0].text in shared - declared]
    align = forward.align if forward.align and forward.align.text in shared else None
    if [p.name for p in spec.params[:2]] != [p.name for p in forward.params[:2]]:
        align = None
    return spec._replace(
        roles=(*spec.roles, *roles),
        enum=(*spec.enum, *enum),
        align=spec.align or align,
    )
