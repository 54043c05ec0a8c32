"""Python that runs one check on one case again."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import numpy as np

from opwright.runtime.verify.cases import Case, widen


def snippet(case: Case, check: str) -> str:
    # A backward op's arguments follow from the call of its forward op.
    root = case
    while root.origin:
        root = root.origin
    lines = [
        "import numpy as np",
        "from opwright.runtime.verify import reproduce",
        "",
        "arguments = {",
    ]
    for name, value in zip(root.op.arguments, root.inputs + root.attrs, strict=True):
        lines += (
            textwrap.wrap(
                f'"{name}": {_spell(value)},',
                88,
                initial_indent=" " * 4,
                subsequent_indent=" " * 8,
                break_long_words=False,
                break_on_hyphens=False,
            )
            if not isinstance(value, str)
            else [f'    "{name}": {value!r},']
        )
    options = ", strided=True" * case.strided
    options += f", device={case.device!r}" * (case.device != "cpu")
    lines += [
        "}",
        f'reproduce("{case.op.qualified_name}", "{check}", arguments{options})',
    ]
    return "\n".join(lines)


def _spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, np.dtype):
        return f'"{value}"'
    if isinstance(value, np.ndarray):
        if not value.size:
            return f'np.zeros({value.shape}, "{value.dtype}")'
        return f'np.array({_spell(widen(value).tolist())}, "{value.dtype}")'
    if isinstance(value, complex):
        return f"complex({_spell(value.real)}, {_spell(value.imag)})"
    return re.sub("^(-?)(inf|nan)$", r"\1np.\2", repr(value))
