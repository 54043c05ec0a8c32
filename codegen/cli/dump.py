"""`opwright dump`."""

from __future__ import annotations

import json
from argparse import Namespace

from opwright.codegen import project
from opwright.codegen.cli.lint import load_or_report
from opwright.codegen.emit.custom.model import describe


def run(arguments: Namespace) -> int:
    settings = project.from_arguments(arguments.specs, arguments.out)
    library, is_whole = load_or_report(settings)
    if is_whole or arguments.keep_going:
        print(json.dumps(describe(library), indent=1))
    return 0 if is_whole else 1
