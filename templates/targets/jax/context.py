"""The `jax` target: a typed function on JAX's arrays for each op."""

from typing import Any

from opwright.codegen.model.resolved import Library
from opwright.codegen.tools.frameworks import wrappers


def context(library: Library) -> dict[str, Any]:
    names = {"target": "jax", "tensors": "JAX's arrays", "registers": False}
    return wrappers(library, keyed=True) | names
