"""Elementwise definitions that depend on the width of a dtype."""

from __future__ import annotations

from typing import Any

import numpy as np


def right_shift(x: Any, y: Any, is_arithmetic: bool) -> Any:
    bits = 8 * x.itemsize
    x, y = np.broadcast_arrays(x, y)
    halved = [
        (value if is_arithmetic else value % 2**bits)
        // 2 ** (count if 0 <= count < bits else bits)
        % 2**64
        for value, count in zip(x.ravel().tolist(), y.ravel().tolist(), strict=True)
    ]
    return np.array(halved, np.uint64).astype(x.dtype).reshape(x.shape)
