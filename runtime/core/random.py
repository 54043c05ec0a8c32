"""The streams that random ops draw from: one for each device, all set by `seed`."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import ArgumentError, TraceError


class _Streams:
    def __init__(self, root: tuple[int, ...]) -> None:
        self.root = root
        self.forks = 0
        self.generators: dict[str, Any] = {}
        self.lock = threading.Lock()  # CuPy's generators have none of their own


_streams = _Streams((int.from_bytes(os.urandom(16)),))


def seed(n: int) -> None:
    """Make the random ops that follow, on every device and thread, repeatable."""
    global _streams
    if not hasattr(n, "__index__") or operator.index(n) < 0:
        raise ArgumentError(f"a seed must be an integer from zero up, not {n!r}")
    if capturing():
        raise TraceError("a captured function cannot seed; call seed() before it")
    _streams = _Streams((operator.index(n),))


@contextmanager
def kept_aside() -> Iterator[None]:
    """Let a block seed and draw, and then carry on as if it had not."""
    global _streams
    before = _streams
    seed(0)
    try:
        yield
    finally:
        _streams = before


def draw(xp: ArrayModule, device: str, own: int, method: str, *arguments: Any) -> Array:
    """Call a method of the device's generator, or of a new one if `own` is not zero."""
    if own:
        return getattr(xp.random.default_rng(own % 2**64), method)(*arguments)
    streams = _streams
    with streams.lock:
        generator = streams.generators.get(device)
        if generator is None:
            key = (*streams.root[1:], *device.encode())
            sequence = np.random.SeedSequence(streams.root[0], spawn_key=key)
            start = int(sequence.generate_state(1, np.uint64)[0])
            generator = streams.generators[device] = xp.random.default_rng(start)
        return getattr(generator, method)(*arguments)


def _count_fork() -> None:
    _streams.forks += 1


def _branch() -> None:
    """Keep a forked worker from repeating the numbers of its parent and siblings."""
    global _streams
    _streams = _Streams((*_streams.root, _streams.forks))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_branch)
