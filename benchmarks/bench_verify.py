"""The time that `opwright verify` takes for an op of the standard library."""

import statistics
import time

from timing import table, verdict

from opwright.runtime.core.library import STANDARD
from opwright.runtime.verify import verify
from opwright.runtime.verify.command import chosen_ops


def seconds_for(op) -> float:
    start = time.perf_counter()
    verify(op)
    return time.perf_counter() - start


if __name__ == "__main__":
    times = {op.name: seconds_for(op) for op in chosen_ops(STANDARD, [])}
    median, slowest = statistics.median(times.values()), max(times, key=times.get)
    table(
        f"Verifying {len(times)} ops and backward ops",
        ("op", "ms"),
        [
            ("the median", median * 1e3),
            (f"the slowest, {slowest}", times[slowest] * 1e3),
            ("all", sum(times.values()) * 1e3),
        ],
    )
    verdict("Seconds to verify a typical op", [median], 0.5, at_most=True)
