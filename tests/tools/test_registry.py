"""Which kernel runs, and what it is given."""

import numpy as np
import pytest
from libraries import build

import opwright as ow
from opwright.runtime.core.backends import BACKENDS

SPEC = """
- op: pick
  args: (Tensor x, Scalar by = 1.0, str format = "NCHW")
  output: Tensor(out)
  infer_meta: {shape: "x[n] -> out[n]", dtype: x}
  kernel: {func: pick, layout: format}
- op: own
  args: (Tensor x, bool flag = false)
  output: Tensor(out)
  infer_meta: {shape: "x[n] -> out[n]", dtype: x}
  kernel: {func: own}
- op: both
  args: (Tensor x)
  output: Tensor(out)
  formula: x + x
  kernel: {expr: x * 2}
"""
KERNELS = """
def own(xp, x, *, flag):
    if flag:
        raise NotImplementedError
    return -x
"""


class Wrapped(np.ndarray):
    """The arrays of a second device."""


@pytest.fixture
def library(tmp_path):
    return build(tmp_path, SPEC, kernels=KERNELS)


@pytest.fixture
def register(library):
    def register(function, variant="pick", **options):
        if not callable(function):
            value, function = function, lambda xp, x, **_: xp.full(
                x.shape, value, x.dtype
            )
        ow.register_kernel(f"{library.__name__}.{variant}", **options)(function)

    return register


@pytest.fixture
def other():
    backend = ow.Backend(
        "other", np, Wrapped, lambda a, _: a.copy().view(Wrapped), lambda a: np.array(a)
    )
    ow.register_backend(backend)
    yield backend
    del BACKENDS["other"]


def test_the_key_is_backend_layout_and_dtype(library, register, other):
    x = ow.tensor([0.0])
    register(1, dtypes="float")
    assert library.pick(x, format="NHWC").item() == 1
    register(2, dtypes="float32", layout="NHWC")
    register(3, dtypes=[np.int32])
    register(4, backend="other")
    assert [library.pick(x, format=f).item() for f in ("NCHW", "NHWC")] == [1, 2]
    assert library.pick(x.to(dtype="float64"), format="NHWC").item() == 1
    assert library.pick(x.to(dtype="int32")).item() == 3
    assert library.pick(x.to("other")).item() == 4


def test_a_missing_kernel_lists_what_is_registered(library, register, other):
    register(1, dtypes=["float32", "float64"], layout="NHWC", backend="other")
    with pytest.raises(ow.KernelError) as caught:
        library.pick(ow.tensor([1], device="other"))
    assert str(caught.value).endswith(
        "no kernel pick for backend other, layout NCHW and dtype int64. Registered:\n"
        "  pick: other, layout NHWC: float32, float64"
    )
    with pytest.raises(ow.KernelError, match=r"Registered:\n  own: cpu, layout any"):
        library.own(ow.tensor([1], device="other"))


def test_registering_twice_needs_an_override(library, register):
    x = ow.tensor([0.0])
    register(1, dtypes="float32")
    assert [library.pick(x).item() for _ in range(3)] == [1] * 3
    for name in "pick", "own":
        with pytest.raises(ow.KernelError, match="already registered for cpu, any"):
            register(2, name)
        register(2, name, override=True)
        assert getattr(library, name)(x).item() == 2


def test_a_kernel_beside_a_formula_gives_way(library, register):
    register(7, "both")
    assert library.both([1.0]).item() == 7


def test_a_refused_registration_changes_nothing(library, register):
    register(1, dtypes="float64")
    with pytest.raises(ow.KernelError):
        register(2)
    with pytest.raises(NotImplementedError, match="pick has no kernel yet"):
        library.pick(ow.tensor([0.0]))


def test_a_stub_neither_blocks_nor_displaces_a_kernel(library, register):
    def stub(xp, x, **attrs):
        raise NotImplementedError("later")

    for function in stub, 1, stub:
        register(function)
    register(stub, "own")
    assert library.pick([0.0]).item() == 1 and library.own([1.0]).item() == -1


@pytest.mark.parametrize("host", [(), ("by",)])
def test_a_variant_takes_a_tensor_where_it_is_or_on_the_host(
    library, register, other, host
):
    seen = []

    def kernel(xp, x, *, by, format):
        seen.append((type(x), type(by)))
        return x * by

    register(kernel, backend="other")
    register(kernel, "pick.live", backend="other", tensors=["by"], host=host)
    x = ow.tensor([2.0], device="other")
    for by in 3.0, ow.tensor(3.0, device="other"), ow.tensor(4.0, device="other"), 5.0:
        assert library.pick(x, by).item() == 2 * float(by)
    array = np.ndarray if host else Wrapped
    assert seen == [(Wrapped, kind) for kind in (float, array, array, float)]


def test_scale_takes_its_factor_as_a_tensor():
    x = ow.tensor([1.0, 2.0])
    for factor in 2.0, 3.0, 2.0:
        assert ow.scale(x, ow.tensor(factor), 1).tolist() == [
            factor + 1,
            2 * factor + 1,
        ]


def test_only_an_open_dtype_is_converted(library, register):
    def widening(xp, x, **_):
        return x.astype("float64")

    register(widening)
    with pytest.raises(ow.KernelError, match="returned float64 as out"):
        library.pick([1.0])
    register(widening, open_dtype=True, override=True)
    assert [library.pick([1.0]).dtype for _ in range(3)] == [np.float32] * 3


def test_a_kernel_may_ask_for_the_meta_of_its_output(library, register):
    register(lambda xp, x, *, by, format, out: xp.full(out.shape, by, out.dtype))
    assert [library.pick([0, 0], by).tolist() for by in (1, 2, 3)] == [
        [1, 1],
        [2, 2],
        [3, 3],
    ]


def test_a_kernel_is_checked_on_every_call(library, register):
    def writes(x):
        x += 1
        return x

    next_does = [lambda x: x + 1]
    register(lambda xp, x, **_: next_does[0](x))
    x = ow.tensor([1.0, 2.0])
    for _ in range(3):
        library.pick(x)
    for next_does[0] in lambda x: x[:1] + 1, lambda x: x.astype(int), lambda x: None:
        with pytest.raises(ow.KernelError, match="the kernel returned"):
            library.pick(x)
    for next_does[0] in (
        lambda x: x,
        lambda x: x.base,
        lambda x: x[::-1],
        writes,
        writes,
    ):
        library.pick(x).add_(10)
        assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nothing", {}, "no op uses a kernel"),
        ("absent.add", {}, "no op uses a kernel"),
        ("add.odd", {}, "must say which `tensors`"),
        ("add", {"host": ["z"]}, "no argument 'z'"),
        ("add", {"dtypes": ["flot"]}, "not a supported dtype"),
    ],
)
def test_a_wrong_registration_is_refused(name, options, message):
    with pytest.raises(ow.OpError, match=message):
        ow.register_kernel(name, **options)


def test_a_backend_is_replaced_only_by_an_override(other):
    with pytest.raises(ow.DeviceError, match="already registered"):
        ow.register_backend(other._replace(runs_xp_kernels=True))
    with pytest.raises(ow.KernelError, match="no kernel exp for backend other"):
        ow.exp(ow.tensor([0.0], device="other"))
    ow.register_backend(other._replace(runs_xp_kernels=True), override=True)
    assert ow.exp(ow.tensor([0.0], device="other")).tolist() == [1]
