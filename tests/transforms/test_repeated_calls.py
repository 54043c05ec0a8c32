"""A later call of a kind takes a shorter way than the first, and must do the same."""

import numpy as np
import pytest

import opwright as ow

X = ow.tensor([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])
TRANSFORMS = {
    "vmap": lambda f: ow.vmap(f)(X),
    "vjp": lambda f: ow.vjp(f, X[0])[0],
    "jvp": lambda f: ow.jvp(f, (X[0],), (X[1],))[0],
}
each_transform = pytest.mark.parametrize("run", TRANSFORMS.values(), ids=TRANSFORMS)


@each_transform
def test_equal_attributes_of_other_meanings_are_kept_apart(run):
    for _ in range(2):
        for fill in 0.0, -0.0:
            filled = run(lambda x, fill=fill: ow.scale(abs(x), fill, fill))
            assert np.all(np.signbit(filled.numpy()) == np.signbit(fill))


@each_transform
def test_an_error_names_the_call_each_time(run):
    for _ in range(2):
        with pytest.raises(ow.ShapeError, match=r"^add\(x=float32\[3\], y=float32\[2"):
            run(lambda x: x + X[:, 0])


@each_transform
def test_a_view_follows_a_write_each_time(run):
    def through_a_view(x):
        y = x * 1
        view = y.reshape([3, 1])
        y += 1
        return (view * 2).reshape([3])

    for _ in range(2):
        np.testing.assert_array_equal(run(through_a_view), run(lambda x: (x + 1) * 2))


@each_transform
def test_a_tensor_that_escapes_is_refused_for_a_known_call(run):
    kept = []
    run(lambda x: kept.append(x) or ow.sin(x))
    with pytest.raises(ow.TraceError, match="escaped"):
        ow.sin(kept[0])


def test_one_kind_of_call_serves_other_batches_and_other_batched_inputs():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(4, 3)

    def f(x, y):
        return (x - y).reshape([3, 1])

    for _ in range(2):
        for xs in a, b:
            first, second = ow.vmap(f, (0, None)), ow.vmap(f, (None, 0))
            np.testing.assert_array_equal(first(xs, a[1]), (xs - a[1])[..., None])
            np.testing.assert_array_equal(second(a[1], xs), (a[1] - xs)[..., None])
