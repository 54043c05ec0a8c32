"""The kernels that `status` asks for are enough."""

import json

import numpy as np
import pytest

import opwright as ow
from opwright.runtime.core.backends import BACKENDS

CALLS = {
    "softmax": ow.softmax,
    "tile": lambda x: ow.tile(x, [2, 1, 1, 1]),
    "add_n": lambda x: ow.add_n([x, x, x]),
    "p_norm": lambda x: ow.p_norm(x, 3.0),
    "conv2d": lambda x: ow.conv2d(x, x, [1, 1], [1, 1]),
    "cumsum": lambda x: ow.cumsum(x, -1, reverse=True),
    "matmul": lambda x: ow.matmul(x, x),
}


class Foreign(np.ndarray):
    pass


def by_the_cpu(name):
    def on_cpu(value):
        if isinstance(value, list):
            return list(map(on_cpu, value))
        return None if value is None else ow.tensor(np.array(value))

    def kernel(xp, *inputs, **attrs):
        attrs |= {"place": "cpu"} if "place" in attrs else {}
        return getattr(ow, name)(*map(on_cpu, inputs), **attrs).numpy()

    return kernel


def derivatives(function, device):
    """The result and two derivatives. The test itself runs no op on the device."""
    x = np.random.default_rng(0).uniform(1, 2, (1, 2, 3, 3))
    x = ow.tensor(x, device=device, requires_grad=True)
    found = [function(x)]
    for _ in range(2):
        seed = np.cos(np.arange(found[-1].size)).reshape(found[-1].shape)
        seed = ow.tensor(seed, device=device)
        found += ow.gradients(found[-1], x, seed, create_graph=True)
    return [each.numpy() for each in found]


@pytest.mark.parametrize("name", CALLS)
def test_an_op_runs_with_just_the_kernels_that_are_needed(cli, name, monkeypatch):
    device = f"only_{name}"
    transfers = lambda a, _: np.array(a).view(Foreign), np.array
    monkeypatch.setitem(BACKENDS, device, ow.Backend(device, np, Foreign, *transfers))

    def status():
        options = "--backend", device, "--dtype", "float64", "--format", "json"
        return json.loads(cli("status", name, *options).out)[device]

    before = status()
    assert list(before["ops"][name]) == ["missing"] and len(before["needed"]) < 30
    for kernel in before["needed"]:
        ow.register_kernel(kernel, backend=device)(by_the_cpu(kernel))
    assert status()["needed"] == {} and "missing" not in status()["ops"][name]
    pairs = zip(
        derivatives(CALLS[name], device), derivatives(CALLS[name], "cpu"), strict=True
    )
    for result, expected in pairs:
        np.testing.assert_allclose(result, expected, 1e-10, 1e-12)


@pytest.mark.parametrize("command", ["status", "generate", "verify"])
def test_a_backend_that_is_not_installed_is_told_so(cli, write, command):
    write("pyproject.toml", '[tool.opwright]\nbackend = "absent"\nout = "absent"')
    done = cli(command)
    assert done.status == 2 and "absent is not installed" in done.err


def test_a_complex_result_of_real_inputs_needs_the_real_part(cli, monkeypatch):
    transfers = lambda a, _: np.array(a).view(Foreign), np.array
    monkeypatch.setitem(BACKENDS, "bare", ow.Backend("bare", np, Foreign, *transfers))

    def needed(dtypes):
        options = "--backend", "bare", "--dtype", dtypes, "--format", "json"
        return json.loads(cli("status", "linspace", *options).out)["bare"]["needed"]

    assert "real" in needed("float32,complex64") and "real" not in needed("float32")
