"""The ops under test."""

from opwright.runtime.core.library import ops_of

OPS = {name: op for name, op in ops_of().items() if not (op.forward or op.twin_of)}
