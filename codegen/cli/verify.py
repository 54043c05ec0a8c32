"""`opwright verify`: finds the library, and hands it to the runtime's checks."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules

from opwright.codegen.cli.generate import is_stale
from opwright.codegen.project import STANDARD, UsageError, from_arguments
from opwright.codegen.tools.runtime import refused
from opwright.runtime.core.errors import OpError


def run(arguments: Namespace) -> int:
    package, names, backends = arguments.package, arguments.ops, arguments.backend
    # A library that has just been generated is not yet installed.
    sys.path.append("")
    project = None
    with suppress(UsageError):
        project = from_arguments([], None)
        if project.backend:  # it has no ops of its own
            backends = backends or [project.backend]
            names = names or ([] if package else list(project.only))
            package = package or next(iter(project.imports), STANDARD)
        package = package or project.name
        if package == project.name or project.backend:
            sys.path.insert(0, str(project.out.absolute().parent))
    package = package or STANDARD
    if arguments.seed < 0:
        raise UsageError("the seed cannot be negative")
    if not 0 <= arguments.timeout <= 10**6:
        raise UsageError("the timeout is from 0, for none, to a million seconds")
    if not all(map(find_spec, ("hypothesis", "mpmath"))):
        raise UsageError("verify needs more packages: pip install 'opwright[verify]'")
    if not (
        package.isidentifier()
        and (found := find_spec(package))
        and found.submodule_search_locations
        and find_spec(f"{package}.generated")
    ):
        raise UsageError(f"cannot import the library {package}; generate it first")
    if targets := arguments.target:
        if arguments.backend:
            raise UsageError("a target is verified on the CPU; leave out --backend")
        backends = ["cpu"]
    for target in targets:
        _require_target(package, target)
    # By name, as the generator must work without NumPy and without generated code.
    command = import_module("opwright.runtime.verify.command")
    try:
        ops = command.chosen_ops(package, names)
        devices = command.chosen_devices(backends or _usable_backends())
    except OpError as error:
        raise refused(error, project) from None
    status: int = command.run(
        ops, devices, arguments.seed, arguments.strict, targets, arguments.timeout
    )
    # Last, where it is seen. No failure, as options of `generate` may be the cause.
    if project and project.name == package and is_stale(project):
        sys.stdout.flush()
        print(
            f"{project.out / 'generated'} is stale, so this did not verify the specs "
            "as they are now; run `opwright generate`",
            file=sys.stderr,
        )
    return status


def _require_target(package: str, target: str) -> None:
    frameworks = import_module("opwright.runtime.frameworks").__path__
    known = sorted(each.name for each in iter_modules(frameworks) if each.ispkg)
    if target not in known:
        raise UsageError(f"cannot verify the target {target}; use {' or '.join(known)}")
    if not find_spec(f"{package}.generated.{target}"):
        raise UsageError(f"{package} has no target {target}; generate it first")
    if not find_spec(target):
        raise UsageError(f"the target {target} needs a package: pip install {target}")


def _usable_backends() -> list[str]:
    """Each backend that is installed and loads; the others are named."""
    backends = import_module("opwright.runtime.core.backends")
    usable = []
    for name in backends.backend_names():
        try:
            usable.append(backends.as_device(name))
        except OpError as error:
            print(f"not verified: {error}", file=sys.stderr)
    return usable
