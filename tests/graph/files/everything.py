"""The function in `everything1.owp`, which was saved after `decompose(keep=KEPT)`."""

from collections import namedtuple

import numpy as np

import opwright as ow

Pair = namedtuple("Pair", "first second")
DTYPES = "bool uint8 int64 float16 bfloat16 float32 float64 complex64".split()
KEPT = ["saved_library.every_attribute"]
ATTRIBUTES = (
    *(True, -3, float("inf"), 'é"\n', 1 - 2j, (2, 3), (), (0.5, -0.0)),
    *((True, False), ("a", ""), (1, 2.5, True), np.dtype("float16"), "cpu"),
)


def everything(library, pair, options):
    x, count = pair
    n = x.shape[0]
    options["steps"] += 1
    low, high = ow.split(x, [1, 1], 1)
    return {
        "attributes": library.every_attribute(x, [x, 2 * x], None, *ATTRIBUTES),
        "constants": [ow.tensor([[0, 1, 2]], each) for each in DTYPES],
        "sizes": (n // 2, n * n - 1, n**-0.5, x[1:3].shape[0], None, options["mode"]),
        "halves": Pair(ow.relu(low), ow.vmap(library.total)(high)),
        7: (x[x > 1], ow.arange(0, count, 1), x.reshape([-1, 4])),
    }
