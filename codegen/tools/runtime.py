"""The way to the runtime, for the commands that ask what is installed and registered."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from opwright.codegen.project import STANDARD, Project, UsageError


@contextmanager
def reporting(project: Project | None) -> Iterator[Any]:
    """`runtime.status.report`, with the project importable and refusals made plain."""
    if project and project.name != STANDARD:
        folder = str(project.out.absolute().parent)
        sys.path[:0] = [] if folder in sys.path else [folder]
    try:
        report = import_module("opwright.runtime.status.report")
        try:
            yield report
        except report.Refusal as error:
            raise refused(error, project) from None
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"{error}; install it, and generate it first") from None


def refused(error: Exception, project: Project | None) -> UsageError:
    if project and f"unknown device {project.backend!r}" in str(error):
        return UsageError(
            f"the backend {project.backend} is not installed; give it an entry point in "
            "`opwright.backends`, and run `pip install -e .`"
        )
    return UsageError(str(error))
