"""`import opwright` and a first op, beside `import numpy`, as whole processes."""

import sys

from timing import process, table, verdict

PROGRAMS = "import numpy", "import opwright as ow; ow.tanh(ow.tensor([1.0]))"

if __name__ == "__main__":
    rounds = [
        [process([sys.executable, "-c", p])[0] for p in PROGRAMS] for _ in range(30)
    ]
    numpy, ours = (min(times) for times in zip(*rounds, strict=True))
    table(
        "Start-up",
        ("program", "ms"),
        zip(PROGRAMS, (numpy * 1e3, ours * 1e3), strict=True),
    )
    verdict("Start-up, against NumPy's", [ours / numpy], 1.5, at_most=True)
