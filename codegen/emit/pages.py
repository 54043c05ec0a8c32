"""The reference page of each op, in Markdown."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.layout import literal
from opwright.codegen.model.resolved import Op
from opwright.codegen.model.spec import REQUIRED, Step

_MARKUP = re.compile(r"(`[^`\n]+`)|[\\`*_{}\[\]<>&|#~]")


class Page(NamedTuple):
    name: str
    doc: str
    signature: str
    rows: list[tuple[str, str, str]]  # name, type, notes
    facts: list[tuple[str, str]]
    formula: str


def page_path(namespace: str, name: str) -> str:
    return f"{namespace or 'ops'}/{name}.md"


def prose(text: str) -> str:
    """Text that Markdown shows as it is, but for `code` spans."""
    return _MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", text)


def code(text: str) -> str:
    text = " ".join(text.split())
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def _inline(steps: Iterable[Step]) -> str:
    return ", ".join([code(step.text) for step in steps])


def _indented(text: str) -> str:
    """A code block that nothing inside it can end."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def page(op: Op) -> Page:
    spec = op.spec
    spellings = spec.spellings
    rows = []
    for p in op.inputs:
        notes = ["optional"] * p.optional + [" or ".join(p.dtypes)] * bool(p.dtypes)
        notes += ["no gradient"] * (not p.differentiable)
        rows.append((p.name, spellings[p.name], "; ".join(notes)))
    for attr in op.attrs:
        notes = []
        if attr.default is not REQUIRED:
            notes.append(f"default {code(literal(attr.default))}")
        if attr.choices:
            notes.append("one of " + ", ".join(code(literal(c)) for c in attr.choices))
        if attr.role:
            notes.append(f"`{attr.role[0]}({attr.role[1]})`")
        rows.append(
            (attr.name, spellings[attr.name], "; ".join(notes).replace("|", "\\|"))
        )
    for out in op.outputs:
        notes = ["output", *["optional"] * out.optional, *["hidden"] * out.intermediate]
        rows.append(
            (out.name, "Tensor[]" if out.is_list else "Tensor", "; ".join(notes))
        )

    def link(namespace: str, name: str | None) -> str:
        return f"[`{name}`](../{page_path(namespace, name)})" if name else ""

    kernel = spec.kernel.expr if spec.kernel and op.kernels else None
    facts = {
        "Shapes": code(op.shape.text) if op.shape.text else "",
        "Dtypes": ", ".join(op.dtype.accepts),
        "Requires": ", ".join(code(text) for _, text in op.shape.checks),
        "Kernel": (
            code(kernel.text)
            if kernel
            else "".join(f"`{k.name}`" for k in op.kernels[:1])
        ),
        "Runs as": f"`{op.runs_as.library}.{op.name}`" if op.runs_as else "",
        "In place": f"`{op.inplace_name}`" if op.inplace_name else "",
        "View": "the result shares the input's memory" * op.view,
        "Gradient": link("backward", op.backward),
        "Gradient of": f"`{op.forward}`" if op.forward else "",
        "Primitive": link("prim", spec.primitive.text if spec.primitive else None),
        "Has the gradient of": _inline(spec.surrogate),
        "Reference": _inline(spec.reference),
    }
    lines = [step.text for step in spec.formula if not op.twin_of]
    return Page(
        op.name,
        prose(types.summary(op)),
        _indented(types.spec_signature(op)),
        rows,
        [(label, text) for label, text in facts.items() if text],
        _indented("\n".join(lines)),
    )


def entry(op: Op) -> tuple[str, str, str]:
    """The op's name, page and first sentence, for the index."""
    first, stop, _ = " ".join(types.summary(op).split()).partition(". ")
    text = prose(first + stop.rstrip())
    cell = re.sub(r"(?<!\\)\|", r"\\|", text) if "|" in text else text
    return op.name, page_path(op.namespace, op.name), cell


def counts(ops: Iterable[Op]) -> list[tuple[str, int, int]]:
    """How many ops, and how many backward ops, are defined in each way."""
    tally = Counter((_definition(op), op.namespace) for op in ops if not op.twin_of)
    ways = sorted({way for way, _ in tally})
    return [(way, tally[way, ""], tally[way, "backward"]) for way in ways]


def _definition(op: Op) -> str:
    if op.runs_as:
        return "An imported op"
    if op.formula:
        return "A formula" + ", with a kernel for speed" * bool(op.kernels)
    codes = [step.value for kernel in op.kernels for step in kernel.let]
    codes += [kernel.expr for kernel in op.kernels if kernel.expr]
    calls_python = any("_kernels_" in code.text for code in codes)
    return (
        "A hand-written kernel" if calls_python or not codes else "An array expression"
    )
