"""How generated code spells constants and imports, which is as black would."""

from __future__ import annotations

import math
import re
from typing import Any, Final

IMPORT_SUPPORT: Final = "from opwright.runtime import support as _rt"


def package_of(library: str, namespace: str) -> str:
    return f"{library}.generated.{namespace}".removesuffix(".")


def ops_import(library: str, namespace: str, own: str) -> tuple[str, str]:
    """The alias of a module of wrappers, and the statement that imports it."""
    parts = [library.replace(".", "_") if library != own else "", namespace]
    alias = "_" + ("_".join(filter(None, parts)) or "ops")
    return alias, f"from {package_of(library, namespace)} import ops as {alias}"


def string_literal(text: str) -> str:
    """`text` as black would write it."""
    if text.isascii() and text.isprintable() and "\\" not in text and '"' not in text:
        return f'"{text}"'
    escaped = text.encode("unicode_escape").decode()
    if text.count('"') > text.count("'"):
        return "'" + escaped.replace("'", "\\'") + "'"
    return '"' + escaped.replace('"', '\\"') + '"'


def number_literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value).replace("e+", "e")


def slice_literal(bounds: list[str]) -> str:
    """Black spaces the colons like operators, unless each bound is a name or number."""
    if all(re.fullmatch(r"[-+~]*(\w*|[\d.]+)", bound) for bound in bounds):
        return ":".join(bounds)
    return ":".join(f" {bound} " if bound else "" for bound in bounds).strip()
