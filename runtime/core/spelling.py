"""How code that is written out for an op reads its attributes.

The generator writes this text into wrappers, and the runtime into readers, so both find
a plan by the same key. It imports nothing, as the generator loads no NumPy.
"""

from typing import Protocol


class Attribute(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def per_call(self) -> bool: ...
    @property
    def keyed(self) -> bool: ...


def in_key(attr: Attribute, name: str, width: int = 0) -> str:
    """The variable `name` as part of a plan's key; in one call, if beyond `width`."""
    if attr.per_call and not attr.keyed:
        return f"{name}.__class__"
    if attr.per_call or attr.type in ("float[]", "Scalar[]"):
        return f"_exact({name})"
    if not attr.type.endswith("[]") and attr.type != "IntArray":
        return name
    inline = f"(*{name},) if {name}.__class__ is _List else {name}"
    return f"_frozen({name})" if 0 < width <= len(inline) else inline


def for_kernel(attr: Attribute, name: str) -> str:
    """The variable `name` as a kernel takes it on each call."""
    return f"float({name})" if attr.type == "float" else name
