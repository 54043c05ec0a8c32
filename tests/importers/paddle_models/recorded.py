"""Comparing a program with what `save.py` recorded of Paddle."""

import numpy as np

import opwright as ow

TOLERANCE = 1e-5  # of the largest element of each result, since that may be tiny


def runs(model):
    """For each run: its inputs, Paddle's outputs, and Paddle's gradient if any."""
    with np.load(model.with_suffix(".npz")) as arrays:
        return [
            [
                [arrays[key] for key in arrays if key.startswith(f"{run}.{kind}.")]
                for kind in ("in", "out", "gradient")
            ]
            for run in sorted({key.partition(".")[0] for key in arrays})
        ]


def assert_close(results, expected):
    results = results if isinstance(results, tuple) else [results]
    for at, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        is_real = wanted.dtype.kind == "f"
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if is_real else 0
        np.testing.assert_allclose(
            result.numpy(), wanted, 0, TOLERANCE * size, err_msg=f"{at=}", strict=True
        )


def assert_matches(program, model):
    recorded = runs(model)
    assert len(recorded) > 1
    for inputs, outputs, _ in recorded:
        assert_close(program(*inputs), outputs)


def gradient(program):
    """The one that `save.py` takes."""
    return ow.grad(lambda x: (program(x) ** 3).sum())
