"""`opwright status`."""

from opwright.codegen.project import Project


def backend_stubs(settings: Project) -> dict[str, str]:
    raise NotImplementedError
