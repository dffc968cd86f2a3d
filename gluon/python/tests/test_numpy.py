"""`mx.np` against NumPy."""

import mxnet as mx
import numpy
import pytest
from mxnet import autograd, np, npx
from numpy.testing import assert_allclose

SQUARE = numpy.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 5]], "float32")
WHOLE = numpy.array([[12, -3, 0], [7, 12, 18]], "int32")

FORMULAS = [
    "np.bincount(abs(k[0]), minlength=14)",
    "np.bitwise_and(k, k[0]) + np.bitwise_or(k, 5) + np.bitwise_xor(k, 3) + np.bitwise_not(k)",
    "np.blackman(6) + 2 * np.hamming(6) + 4 * np.hanning(6)",
    "np.column_stack([x[0], x])",
    "np.delete(x, 1, axis=1)",
    "np.diag_indices_from(x)[1]",
    "np.ediff1d(x, to_begin=2, to_end=x[0])",
    "np.histogram(x, bins=3, range=(-1, 5))[0]",
    "np.hsplit(x, [1])[1]",
    "np.indices((2, 3))",
    "np.isposinf(x * float('inf'))",
    "np.lcm(k, k[1])",
    "np.ldexp(x, 3)",
    "np.linalg.cholesky(x)",
    "np.linalg.norm(x, ord=3, axis=1)",
    "np.linalg.solve(x, x.T * x)",
    "np.linalg.tensorinv(x, 1)",
    "np.linalg.tensorsolve(x, x[0] ** 2)",
    "np.logspace(0, 2, 4, base=3)",
    "np.nonzero(k)[1]",
    "np.percentile(x, 30, axis=1)",
    "np.polyval(x[0], x)",
    "np.tensordot(x, x * x, ([0], [1]))",
    "np.unique(k, return_counts=True)[1]",
    "np.unique(-x)",
    "np.arange(3, 1)",
    "x[x > 1]",
]


@pytest.fixture(autouse=True)
def numpy_semantics():
    npx.set_np()


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_gives_what_numpy_gives(formula):
    ours = eval(formula, {"np": np, "x": np.array(SQUARE), "k": np.array(WHOLE, "int32")}).asnumpy()
    theirs = eval(formula, {"np": numpy, "x": SQUARE, "k": WHOLE})
    assert ours.shape == theirs.shape
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def test_assigning_through_a_mask():
    x = np.array(SQUARE)
    x[x < 1] = 0
    x[x[:, 0] > 0] = np.array([[1, 2, 3], [4, 5, 6]])
    assert x.asnumpy().tolist() == [[1, 2, 3], [4, 5, 6], [0, 0, 5]]


@pytest.mark.parametrize(
    "name, parameters",
    [
        ("uniform", (1, 3)),
        ("normal", (1, 2)),
        ("gamma", (2, 3)),
        ("gumbel", (1, 2)),
        ("logistic", (1, 2)),
        ("exponential", (2,)),
        ("rayleigh", (2,)),
        ("weibull", (2,)),
        ("pareto", (5,)),
        ("power", (3,)),
    ],
)
@pytest.mark.parametrize("given_as", [float, lambda value: np.array([value])])
def test_a_sampler_has_numpys_distribution(name, parameters, given_as):
    ours = getattr(np.random, name)(*map(given_as, parameters), size=(20000,)).asnumpy()
    theirs = numpy.sort(getattr(numpy.random, name)(*parameters, size=20000))
    # Kolmogorov and Smirnov's distance, which chance keeps under this but once in a thousand times.
    assert numpy.abs(numpy.searchsorted(theirs, numpy.sort(ours)) - numpy.arange(20000)).max() < 0.0195 * 20000


def test_choices_have_their_chances():
    chances = np.array([0.1, 0.2, 0.7])
    assert_allclose(np.random.multinomial(10000, chances).asnumpy() / 10000, [0.1, 0.2, 0.7], atol=0.02)
    assert_allclose(np.bincount(np.random.choice(3, 10000, p=chances)).asnumpy() / 10000, [0.1, 0.2, 0.7], atol=0.02)
    assert_allclose(npx.random.bernoulli(chances, size=(10000, 3)).mean(0).asnumpy(), [0.1, 0.2, 0.7], atol=0.02)
    assert sorted(np.random.choice(9, 9, replace=False).asnumpy()) == list(range(9))


def test_a_draws_gradient_has_the_noise_that_was_drawn():
    scale = np.array([2.0, 4.0])
    scale.attach_grad()
    with autograd.record():
        drawn = np.random.normal(0, scale)
    drawn.backward()
    assert_allclose(scale.grad.asnumpy(), (drawn / scale).asnumpy(), rtol=1e-6)


@pytest.mark.parametrize("kind", [ValueError, mx.MXNetError])
def test_a_wrong_parameter_is_either_kind_of_error(kind):
    with pytest.raises(kind, match="scale must not be negative"):
        np.random.normal(0, np.array([-1.0])).asnumpy()


def test_quantiles_keep_their_old_keyword():
    for module in (numpy, np):
        assert numpy.quantile(module.array([1.0, 2.0]), module.array(0.75), interpolation="lower") == 1
