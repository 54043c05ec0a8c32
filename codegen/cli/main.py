"""The command line: 0 means fine, 1 findings, 2 wrong usage."""

from __future__ import annotations

import argparse
import gc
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
    lint = command("lint", "check the specs, and write nothing")
    takes_specs(lint)
    lint.add_argument("--format", choices=("text", "json", "github"), default="text")
    return parser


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
    sys.exit(main())
