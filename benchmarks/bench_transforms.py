"""The transforms of a small and a large network, against JAX eager and torch.func."""

import jax
import numpy as np
import torch
from timing import best_times, table, verdict

import opwright as ow


def cases(lib, hessian, tanh, log_softmax, convert, batch, width):
    """The same calls for each library."""
    rng = np.random.default_rng(0)

    def drawn(*shape):
        return convert((rng.normal(size=shape) / shape[-1] ** 0.5).astype("float32"))

    params = drawn(width, width), drawn(width), drawn(width, 10)
    xs, ys = drawn(batch, width), drawn(batch, 10)

    def loss(params, x, y):
        w, b, v = params
        return -(log_softmax(tanh(x @ w + b) @ v, -1) * y).sum()

    def of_params(params):
        return loss(params, xs, ys)

    def of_bias(b):
        return loss((params[0], b, params[2]), xs[0], ys[0])

    axes = None, 0, 0
    return {
        "grad": lambda: lib.grad(of_params)(params),
        "jvp": lambda: lib.jvp(of_params, (params,), (params,)),
        "vmap": lambda: lib.vmap(loss, axes)(params, xs, ys),
        "vmap(grad)": lambda: lib.vmap(lib.grad(loss), axes)(params, xs, ys),
        "jvp(grad)": lambda: lib.jvp(lib.grad(of_params), (params,), (params,)),
        "hessian": lambda: hessian(of_bias)(params[1]),
    }


def main():
    func = torch.func
    rows = []
    for size in (8, 16), (128, 256):
        ours = cases(ow, ow.hessian, ow.tanh, ow.log_softmax, ow.tensor, *size)
        in_torch = cases(
            func, func.hessian, torch.tanh, torch.log_softmax, torch.tensor, *size
        )
        in_jax = cases(
            jax, jax.hessian, jax.numpy.tanh, jax.nn.log_softmax, jax.numpy.array, *size
        )
        for name, call in ours.items():
            for a, b in zip(
                *[jax.tree.leaves(f()) for f in (call, in_jax[name])], strict=True
            ):
                np.testing.assert_allclose(a, b, 1e-3, 1e-4)
            times = best_times(
                call, in_torch[name], lambda f=in_jax[name]: jax.block_until_ready(f())
            )
            rows.append([name, "{} x {}".format(*size), *[t * 1e6 for t in times]])
    header = "transform", "batch x width", "Opwright", "torch.func", "JAX eager"
    table("Transforms of a two-layer network (µs)", header, rows)
    for at in 3, 4:
        verdict(f"Speed-up over {header[at]}", [row[at] / row[2] for row in rows], 1)


if __name__ == "__main__":
    main()
