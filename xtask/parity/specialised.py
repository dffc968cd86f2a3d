"""Single-operator cases for what only some kinds of model use."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import mxnet as mx
import numpy as np
from case import Case, Draw, op


def special(r: Draw) -> Iterator[Case]:
    """Assignments, coordinates, straight-through gradients, and the operators of R-FCN and FlowNet."""
    x = 2 * r.normal(4, 5, 3)
    yield op("_identity_with_attr_like_rhs", x, r.normal(4, 5, 3))
    yield Case("_zeros_without_dtype", mx.sym.var("x") + mx.sym._internal._zeros_without_dtype(shape=x.shape), {"x": x})
    yield op("_contrib_gradientmultiplier", x, scalar=r.pick(-1.5, 0.25))
    yield op("_contrib_round_ste", x)
    yield op("_contrib_sign_ste", x)
    for begin, end, step in (((1, 0), (3, 4), (1, 1)), ((None, 4, 1), (None, 0, 2), (-1, -2, 1))):
        part = x[tuple(map(slice, begin, end, step))]
        yield op("_slice_assign", x, r.normal(*part.shape), begin=begin, end=end, step=step, grad=False)
        yield op("_crop_assign_scalar", x, scalar=2.5, begin=begin, end=end, step=step, grad=False)
    yield op("_contrib_index_copy", x, r.numpy.permutation(4)[:2].astype("float32"), r.normal(2, 5, 3), fixed=("x1",))
    yield op("_contrib_index_array", x, grad=False)
    yield op("_contrib_index_array", x, axes=(-1, 0), grad=False)
    yield op("ravel_multi_index", r.indices(3, 3, 6), shape=(r.pick(-1, 3), 4, 5), grad=False)
    yield op("unravel_index", r.indices(60, 7), shape=(r.pick(-1, 3), 4, 5), grad=False)
    # MXNet leaves the middle of an odd side unwritten.
    for name in ("flip_left_right", "flip_top_bottom"):
        yield Case(name, getattr(mx.sym.image, name)(mx.sym.var("x")), {"x": r.normal(4, 6, 3)}, grad=False)
    for groups, side in ((2, 2), (2, 3), (3, 3), (1, 2)):
        corner = r.between(-3, 10, 4, 2)
        regions = np.concatenate([r.indices(2, 4, 1), corner, corner + r.between(0, 9, 4, 2)], 1)
        maps, parts, scale = r.normal(2, 2 * groups**2, 6, 7), r.pick(0, 2), r.pick(0.5, 0.25)
        yield op("_contrib_PSROIPooling", maps, regions, spatial_scale=scale, output_dim=2, pooled_size=side,
                 group_size=groups * (groups != side), train=True)
        moves = [r.normal(4, r.pick(2, 4), parts or side, parts or side)] * (groups != 3)
        yield op("_contrib_DeformablePSROIPooling", maps, regions, *moves, spatial_scale=scale, output_dim=2,
                 pooled_size=side, group_size=groups, part_size=parts, sample_per_part=r.randint(1, 3), trans_std=0.2,
                 no_trans=not moves, train=True)
    for multiply, stride in product((True, False), (1, 2)):
        yield op("Correlation", r.normal(2, 2, 7, 8), r.normal(2, 2, 7, 8), kernel_size=r.pick(1, 3), stride1=stride,
                 max_displacement=r.randint(1, 2), stride2=r.randint(1, 2), pad_size=r.randint(0, 2),
                 is_multiply=multiply, train=True)


def linalg(r: Draw) -> Iterator[Case]:
    """Products, factors and solves, of one matrix and of stacks."""
    for stack in ((), (2, 2)):
        n = r.randint(3, 4)
        general, eye = r.normal(*stack, n, n), np.eye(n, dtype="float32")
        dominant, definite = 0.3 * general + 2 * eye, general @ general.swapaxes(-1, -2) + eye
        for name in ("inverse", "det", "slogdet"):
            yield op(f"linalg_{name}", r.numpy.permutation(eye) @ dominant)
        yield op("linalg_potrf", definite, lower=not stack)
        factor = np.linalg.cholesky(definite)
        yield op("linalg_potri", factor.swapaxes(-1, -2).copy() if stack else factor, lower=not stack)
        yield op("linalg_sumlogdiag", definite)
        yield op("linalg_extractdiag", general, offset=r.randint(-2, 2))
        yield op("linalg_makediag", r.normal(*stack, n), offset=r.randint(-2, 2))
        yield op("linalg_syrk", r.normal(*stack, 2, n), transpose=not stack, alpha=1.5)
        yield op("linalg_gemm", general, r.normal(*stack, 2, n), r.normal(*stack, n, 2), transpose_a=r.flag(),
                 transpose_b=True, alpha=0.5, beta=r.pick(1, -2))
        for name, transpose, right in product(("trmm", "trsm"), (False, True), (False, True)):
            lower = not stack
            triangle = np.tril(dominant) if lower else np.triu(dominant)
            yield op(f"linalg_{name}", triangle, r.normal(*stack, *((2, n) if right else (n, 2))), transpose=transpose,
                     rightside=right, lower=lower, alpha=r.pick(1, -0.5))
    yield op("linalg_gemm", r.normal(3, 2, 4), r.normal(4, 2, 5), r.normal(3, 2, 5), axis=0)
    yield op("linalg_det", np.array([[[1, 2], [2, 4]], [[1, 2], [3, 4]]], "float32"))


def statistics(r: Draw) -> Iterator[Case]:
    """Densities, Hawkes processes, and the norms that large-batch optimizers take."""
    positive, counts = r.between(0.5, 3, 2, 3, 4), r.indices(6, 2, 3, 4)
    first, second, chance = r.between(0.5, 2, 2, 3), r.between(3.5, 5, 2, 3), r.between(0.2, 0.8, 2, 3)
    for is_log in (False, True):
        yield op("random_pdf_normal", positive, first, second, is_log=is_log)
        yield op("random_pdf_exponential", positive, first, is_log=is_log)
        yield op("random_pdf_uniform", positive, first - 2, second, is_log=is_log)
        # MXNet's gradient for the rate is that of a scale.
        yield op("random_pdf_gamma", positive, first, second, is_log=is_log, fixed=("x2",))
        yield op("random_pdf_poisson", counts, first, is_log=is_log, fixed=("x0",))
        yield op("random_pdf_negative_binomial", counts, second, chance, is_log=is_log, grad=False)
        yield op("random_pdf_generalized_negative_binomial", counts, second, chance, is_log=is_log, grad=False)
        shares = positive / positive.sum(-1, keepdims=True)
        yield op("random_pdf_dirichlet", shares, r.between(0.5, 2, 2, 4), is_log=is_log, grad=False)
    yield op("_contrib_hawkesll", r.between(1, 2, 2, 3), r.between(0.1, 0.4, 3), r.between(1, 2, 3),
             r.between(0, 1, 2, 3), r.between(0.1, 1, 2, 5), r.indices(3, 2, 5).astype("int32"),
             np.array([3, 5], "float32"), np.array([7, 9], "float32"), grad=False)
    yield op("multi_sum_sq", positive, first, num_arrays=2, grad=False)
    yield op("multi_lars", *r.between(0.1, 1, 4, 5), eta=0.1, eps=1e-3, rescale_grad=0.5, grad=False)
    yield op("all_finite", positive, grad=False)


def windows(r: Draw) -> Iterator[Case]:
    """Images as columns, rotated regions, triangles as vectors, and the colours and sizes of images."""
    # MXNet has no gradient for signals and volumes.
    for _ in range(2):
        x = r.image(2, 5, 6)
        sliding: dict[str, Any] = {
            "kernel": r.dims(2, 1, 3), "stride": r.dims(2, 1, 2), "dilate": r.dims(2, 1, 2), "pad": r.dims(2, 0, 1),
        }
        columns = r.normal(*mx.nd.im2col(mx.nd.array(x), **sliding).shape)
        yield op("im2col", x, **sliding)
        yield op("col2im", columns, output_size=x.shape[2:], **sliding)
    regions = np.concatenate([r.indices(2, 3, 1), r.between(4, 9, 3, 4), r.between(-90, 90, 3, 1)], 1)
    for ratio in (-1, 2):
        yield op("_contrib_RROIAlign", r.normal(2, 2, 7, 8), regions, pooled_size=(2, 3), spatial_scale=0.5,
                 sampling_ratio=ratio, grad=False)
    for offset, lower in ((0, True), (0, False), (1, True), (-1, True)):
        yield op("linalg_extracttrian", r.normal(2, 4, 4), offset=offset, lower=lower)
        yield op("linalg_maketrian", r.normal(2, 6), offset=offset, lower=lower)
    photo, x = r.between(0, 255, 6, 8, 3), mx.sym.var("x")
    changes = {
        "resize": mx.sym.image.resize(x, size=(5, 9)),
        "adjust_lighting": mx.sym.image.adjust_lighting(x, alpha=(0.5, -1, 2)),
        # Between equal bounds there is nothing to draw.
        "random_brightness": mx.sym.image.random_brightness(x, 0.7, 0.7),
        "random_contrast": mx.sym.image.random_contrast(x, 0.7, 0.7),
    }
    for name, symbol in changes.items():
        yield Case(name, symbol, {"x": photo}, grad=False)


def control(r: Draw) -> Iterator[Case]:
    """Loops, branches, and a shape that depends on values."""
    x, h, n, sym = mx.sym.var("x"), mx.sym.var("h"), mx.sym.var("n"), mx.sym.contrib
    weight = mx.sym.var("weight", shape=(4, 4))
    data = {"x": r.normal(3, 2, 4), "h": r.normal(2, 4)}

    def cell(row: mx.sym.Symbol, state: mx.sym.Symbol) -> tuple[mx.sym.Symbol, mx.sym.Symbol]:
        state = mx.sym.tanh(mx.sym.dot(state, weight) + row)
        return 2 * state, state

    def layers(row: mx.sym.Symbol, state: mx.sym.Symbol) -> tuple[mx.sym.Symbol, mx.sym.Symbol]:
        outputs, state = sym.foreach(cell, mx.sym.stack(row, row * row), state)
        return outputs.sum(axis=0), state

    yield Case("foreach", mx.sym.Group(sym.foreach(cell, x, h)), data, train=True)
    yield Case("nested", mx.sym.Group(sym.foreach(layers, x, h)), data, train=True)

    # With a mean in place of this sum, MXNet's gradient is wrong: each step divides those of the others again.
    def step(count: mx.sym.Symbol, state: mx.sym.Symbol) -> tuple[mx.sym.Symbol, list[mx.sym.Symbol]]:
        output, state = cell(x.sum(axis=0), state)
        return output, [count + 1, state]

    # MXNet leaves the rows after the last step unwritten, so only the state is kept of a loop that ends early.
    for start in (0, 2):
        outputs, (_, last) = sym.while_loop(lambda count, _: count < 4, step, [n, h], max_iterations=4)
        symbol = last if start else mx.sym.Group([outputs, last])
        yield Case("while_loop", symbol, {**data, "n": np.array([start], "float32")}, train=True, fixed=("n",))
    for chosen in (0, 1):
        symbol = sym.cond(n > 0, lambda: cell(x.sum(axis=0), h)[0], lambda: h * h)
        yield Case("cond", symbol, {**data, "n": np.array([chosen], "float32")}, train=True, fixed=("n",))
    masked = mx.sym.tanh(sym.boolean_mask(2 * x, n)).sum(axis=1)
    yield Case("boolean_mask", masked, {"x": data["x"], "n": np.array([1, 0, 1], "float32")}, grad=False)
