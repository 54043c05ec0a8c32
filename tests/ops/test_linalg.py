"""Linear algebra at singular matrices, repeated values and larger sizes."""

import numpy as np
import pytest

import opwright as ow


@pytest.mark.parametrize("x", [[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[1, 0], [0, 1]]])
def test_two_derivatives_of_det_at_degenerate_matrices(x):
    (a, b), (c, d) = x
    x = ow.tensor(x, "float64", requires_grad=True)
    [first] = ow.gradients(ow.det(x), x, create_graph=True)
    np.testing.assert_allclose(first.detach().numpy(), [[d, -c], [-b, a]], atol=1e-14)
    [second] = ow.gradients(first, x, np.array([[1.0, 2], [3, 5]]))
    np.testing.assert_allclose(second.numpy(), [[5, -3], [-2, 1]])


@pytest.mark.parametrize("values", [ow.svdvals, lambda x: ow.eigh(x)[0]])
def test_repeated_values_have_a_gradient(values):
    x = ow.tensor(np.eye(3), requires_grad=True)
    values(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), np.eye(3))


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ow.inverse, "(?i)singular"),
        (lambda x: ow.solve(x, x), "(?i)singular"),
        (lambda x: ow.triangular_solve(x, x), "(?i)singular"),
        (ow.cholesky, "not positive definite"),
    ],
)
def test_a_singular_matrix_is_an_error_on_every_call(op, message, size):
    op(np.eye(size))
    with pytest.raises(RuntimeError, match=message):
        op(np.zeros((size, size)))


def test_slogdet_of_a_singular_matrix():
    assert ow.slogdet(np.ones((2, 2))).tolist() == [0, -np.inf]


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_large_triangular_systems(upper, transpose):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1, 40, 40)) / 8, rng.normal(size=(3, 40, 2))
    triangle = (np.triu(x, 1) if upper else np.tril(x, -1)) + np.eye(40)
    out = ow.triangular_solve(x, y, upper, transpose, True).numpy()
    product = (triangle.mT if transpose else triangle) @ out
    np.testing.assert_allclose(product, np.broadcast_to(y, out.shape))


def test_chains_avoid_an_outer_product_that_would_not_fit_in_memory():
    column = np.ones((10**6, 1), "float32")
    for out in (
        ow.multi_dot([column, column.T, column]),
        ow.einsum([column, column.T, column], "ia,aj,jb->ib")[0],
    ):
        assert out.shape == column.shape and out[0, 0] == 10**6


@pytest.mark.parametrize(
    "equation", ["ii,jk", "ij,jk", "...j,jk", "Ab,bc->", "ij,ik->kji", "ii,ij->j"]
)
def test_einsum_reads_equations_as_numpy_does(equation):
    x, y = np.arange(9).reshape(3, 3), np.arange(6).reshape(3, 2)
    assert ow.einsum([x, y], equation)[0].tolist() == np.einsum(equation, x, y).tolist()


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "for 1 tensors"),
        ("ijk,jk", "does not fit"),
        ("ij,ij", "the size i is both"),
        ("ij,jk->ii", "only once"),
        ("i1,jk", "not letters"),
    ],
)
def test_einsum_refuses(equation, message):
    with pytest.raises(ValueError, match=message):
        ow.einsum([np.ones((2, 3)), np.ones((3, 2))], equation)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_svd_of_what_is_not_finite_ends_and_spares_the_rest_of_the_batch(value):
    x = np.stack([np.diag([3.0, 2, 1]), np.ones((3, 3))])
    x[1, 0, 0] = value
    for values in ow.svd(x)[1], ow.svdvals(x):
        np.testing.assert_array_equal(values.numpy(), [[3, 2, 1], [np.nan] * 3])


@pytest.mark.parametrize("size", [20, 70])
@pytest.mark.parametrize("op", [ow.matmul, ow.solve, ow.triangular_solve])
def test_a_matrix_that_a_batch_shares_is_not_repeated(op, size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, size)) / size + np.eye(size)
    y = rng.normal(size=(3, 50, size, 2))

    def gradient(x):
        return ow.grad(lambda x: ow.square(op(x, y)).sum())(x)

    np.testing.assert_allclose(gradient(x), gradient(x[None, None])[0, 0], atol=1e-9)
    program = ow.capture(gradient, ow.TensorMeta(x.shape, "float64")).decompose()
    made = [node.outputs[0] for node in program.nodes if not node.op.view]
    assert max(value.meta.size for value in made) <= y.size


@pytest.mark.parametrize("size", [3, 40])
def test_substitution_carries_nan_only_to_rows_that_depend_on_it(size):
    y = np.ones((size, 1))
    y[1] = np.nan
    out = ow.triangular_solve(np.ones((size, size)), y).numpy()
    assert np.isnan(out[:, 0]).tolist() == [True] * 2 + [False] * (size - 2)


def test_a_singular_matrix_is_refused_with_no_columns_to_solve_for():
    with pytest.raises(ow.OpError, match="Singular"):
        ow.solve(np.zeros((2, 2)), np.zeros((2, 0)))
