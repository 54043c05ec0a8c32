"""The `torch` target: a typed function on PyTorch's tensors for each op."""

from typing import Any

from opwright.codegen.model.resolved import Library
from opwright.codegen.tools.frameworks import wrappers


def context(library: Library) -> dict[str, Any]:
    names = {"target": "torch", "tensors": "PyTorch's tensors", "registers": True}
    return wrappers(library) | names
