"""The command line: 0 means fine, 1 findings, 2 wrong usage."""

from __future__ import annotations

import argparse
import errno
import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from opwright.codegen.project import UsageError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opwright", description="Generate an op library from YAML specs."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    def takes_specs(each: argparse.ArgumentParser) -> None:
        purpose = "spec files; by default, those of [tool.opwright] in pyproject.toml"
        each.add_argument("specs", nargs="*", type=Path, metavar="SPEC", help=purpose)
        each.add_argument(
            "--out", type=Path, metavar="DIR", help="the package's folder"
        )

    generate = command("generate", "write the library's code, tests and docs")
    takes_specs(generate)
    generate.add_argument(
        "--check", action="store_true", help="write nothing; show what is stale"
    )
    generate.add_argument(
        "--keep-going",
        action="store_true",
        help="leave out the entries that have errors",
    )
    generate.add_argument(
        "--watch", action="store_true", help="generate again after each change"
    )
    _takes_names(generate, "--only", "OP,...", "keep these ops and all that they need")
    _takes_names(generate, "--target", "NAME", "also render this set of templates")
    generate.add_argument(
        "--templates", type=Path, metavar="DIR", help="a folder of your own templates"
    )
    generate.add_argument(
        "--mappers", metavar="PACKAGE", help="write an importer's formulas, and no ops"
    )
    dump = command("dump", "print the resolved model as JSON")
    takes_specs(dump)
    dump.add_argument(
        "--keep-going", action="store_true", help="print it despite errors"
    )
    init = command("init", "start a library of your own")
    init.add_argument("folder", type=Path, metavar="NAME", help="the folder to make")
    show = command("show", "print all that is known of an op")
    show.add_argument("op", metavar="OP", help="`add`, or `acme.soft_clip`")
    status = command("status", "show which ops each backend runs, and what it needs")
    status.add_argument("ops", nargs="*", metavar="OP", help="by default, all")
    _takes_names(status, "--package", "NAME", "the library; by default, this one")
    _takes_names(status, "--backend", "NAME", "by default, all that are installed")
    _takes_names(status, "--dtype", "NAME", "dtypes or kinds; by default, all")
    status.add_argument(
        "--program", metavar="FILE", help="just the calls that a saved program makes"
    )
    status.add_argument("--format", choices=("text", "json"), default="text")
    diff = command("diff", "show which changes break callers or back ends")
    for name in "old", "new":
        purpose = "a git revision, a folder, a dump, or spec files joined by commas"
        diff.add_argument(name, metavar=name.upper(), help=purpose)
    diff.add_argument("--format", choices=("text", "json"), default="text")
    lint = command("lint", "check the specs, and write nothing")
    takes_specs(lint)
    lint.add_argument("--format", choices=("text", "json", "github"), default="text")
    verify = command("verify", "check ops against their specs")
    verify.add_argument("ops", nargs="*", metavar="OP", help="by default, all")
    verify.add_argument(
        "--package", metavar="NAME", help="by default, this project's library"
    )
    _takes_names(verify, "--backend", "DEVICE", "by default, all that are installed")
    _takes_names(verify, "--target", "NAME", "check the ops in torch or jax instead")
    verify.add_argument("--seed", type=int, default=0, help="draw other inputs")
    verify.add_argument(
        "--timeout",
        type=float,
        default=120,
        metavar="SECONDS",
        help="for each check of an op",
    )
    verify.add_argument(
        "--strict", action="store_true", help="fail if a check cannot be made"
    )
    return parser


def _takes_names(
    command: argparse.ArgumentParser, option: str, metavar: str, purpose: str
) -> None:
    """An option that may be repeated, or given a list with commas."""
    command.add_argument(
        option,
        action="extend",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=[],
        metavar=metavar,
        help=purpose,
    )


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # Each command has its own module, so that it loads only what it needs.
    module = import_module(f"opwright.codegen.cli.{arguments.command}")
    try:
        status: int = module.run(arguments)
    except UsageError as error:
        print(f"opwright: {error}", file=sys.stderr)
        return 2
    return status


def script() -> None:
    # The model is large and has no cycles; collecting would only walk it again and again.
    gc.set_threshold(1_000_000)
    try:
        status = main()
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        if error.errno != errno.EPIPE:  # else the reader, such as `head`, has enough
            print(f"opwright: cannot write its output: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    gc.freeze()  # or Python would walk all that is left before it exits
    sys.exit(status)
