"""Timing and tables for the benchmarks."""

import itertools
import os
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial


def best_times(*calls: Callable[[], object], seconds: float = 0.1) -> list[float]:
    """Seconds per call: the best of rounds that take turns, so noise hits all alike."""
    timers = [timeit.Timer(call) for call in calls]
    counts = []
    for timer in timers:
        timer.timeit(3)
        counts.append(max(1, int(seconds / 10 / (timer.timeit(3) / 3))))
    rounds = [
        [
            timer.timeit(count) / count
            for timer, count in zip(timers, counts, strict=True)
        ]
        for _ in range(10)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def best_apart(*calls: Callable[[], object], seconds: float = 0.025) -> list[float]:
    """Like `best_times`, for calls that use threads.

    A library's threads spin for some milliseconds after its last call, on the cores that
    the next library needs. So each turn starts with a pause, and lasts `seconds`.
    """

    def turn(call: Callable[[], object]) -> float:
        time.sleep(0.015)
        marks = [time.perf_counter()]
        while len(marks) < 3 or marks[-1] < marks[0] + seconds:
            call()
            marks.append(time.perf_counter())
        return min(after - before for before, after in itertools.pairwise(marks))

    rounds = [list(map(turn, calls)) for _ in range(2)]
    return [min(times) for times in zip(*rounds, strict=True)]


def warmed(call: Callable[[], object]) -> Callable[[], object]:
    """`call`, made as often as a training loop would have: staged, and then replayed."""
    _load_replays()
    timeit.timeit(call, number=600)
    return call


@cache
def _load_replays() -> None:
    import opwright as ow

    timeit.timeit(partial(ow.neg, ow.tensor(0.0)), number=60_000)


def against_torch(
    timer: Callable[..., list[float]],
    ours: Callable[[], object],
    theirs: Callable[[], object],
) -> tuple[float, float]:
    """Our time, and PyTorch's with all threads or with one, whichever is less.

    When two of its threads land on one core, each of its calls takes milliseconds.
    """
    import torch

    our_time, their_time = timer(ours, theirs)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    [alone] = timer(theirs)
    torch.set_num_threads(threads)
    return our_time, min(their_time, alone)


def process(
    command: Sequence[object], statuses: Iterable[int] = (0,)
) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole process."""
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in statuses:
        raise RuntimeError(f"{command} exited with {child.returncode}")
    return seconds, usage.ru_maxrss / 1024


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    cells = [
        [f"{c:.2f}" if isinstance(c, float) else str(c) for c in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    print(f"\n## {title}\n")
    for row in header, ["-" * width for width in widths], *cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print("|", " | ".join(padded), "|", flush=True)


def verdict(
    what: str, ratios: Iterable[float], goal: float, at_most: bool = False
) -> None:
    """Print the geometric mean of `ratios` beside its goal."""
    mean = statistics.geometric_mean(ratios)
    is_met = mean <= goal if at_most else mean >= goal
    bound = "at most" if at_most else "at least"
    print(f"\n{what}: {mean:.2f} ({bound} {goal:g}: {'met' if is_met else 'MISSED'})")
