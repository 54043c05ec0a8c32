"""The `schema` target: what editors and readers need to know of the spec's keys."""

from opwright.codegen.tools.schema import context as context
