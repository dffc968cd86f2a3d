"""Graphs that MXNet has fused or quantised for oneDNN."""

import logging
from collections.abc import Iterator

import mxnet as mx
import numpy as np
from case import Case, Draw, op
from mxnet.contrib import quantization

# Rounding flips by a step wherever two ways of computing a value differ in its last bits.
TOLERANCE = 0.03
# Without fusion, MXNet's quantised convolution takes unsigned bytes for signed ones, and so doubles its result.
CONVOLUTIONS = [name + ending for name in ("stem", "depthwise", "pointwise", "side") for ending in ("", "_norm")]


def network(r: Draw) -> mx.sym.Symbol:
    def conv(x: mx.sym.Symbol, name: str, filters: int, kernel: int, groups: int = 1) -> mx.sym.Symbol:
        window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2}
        y = mx.sym.Convolution(x, num_filter=filters, num_group=groups, no_bias=r.flag(), name=name, **window)
        return mx.sym.BatchNorm(y, fix_gamma=r.flag(), name=f"{name}_norm") if r.flag() else y

    stem = mx.sym.Activation(conv(mx.sym.var("data"), "stem", 8, 3), act_type="relu", name="stem_relu")
    stem = mx.sym.Pooling(stem, kernel=(2, 2), stride=(2, 2), pool_type=r.pick("max", "avg"), name="pool")
    body = conv(mx.sym.clip(conv(stem, "depthwise", 8, 3, groups=8), 0, 6, name="six"), "pointwise", 8, 1)
    total = mx.sym.elemwise_add(*r.sample([stem, body], 2), name="add")
    joined = mx.sym.Activation(total, act_type="relu", name="relu")
    joined = mx.sym.Concat(joined, conv(joined, "side", 4, 1), name="join")
    hidden = mx.sym.FullyConnected(mx.sym.Flatten(joined, name="flat"), num_hidden=16, no_bias=r.flag(), name="hidden")
    return mx.sym.FullyConnected(mx.sym.Activation(hidden, act_type="relu", name="last_relu"), num_hidden=8, name="out")


def drawn(r: Draw, names: list[str], shapes: list[tuple[int, ...]]) -> dict[str, mx.nd.NDArray]:
    """Every second channel's weights are zero, since without VNNI oneDNN saturates the sum of two products."""
    arrays = {name: r.weight(name, shape) for name, shape in zip(names, shapes) if name != "data"}
    for array in (array for array in arrays.values() if array.ndim > 1):
        array[:, 1::2] = 0
    return {name: mx.nd.array(array) for name, array in arrays.items()}


def quantized(r: Draw) -> Iterator[Case]:
    logging.disable()
    ways = [("fused", None, None), ("fused", "auto", "naive"), ("fused", "auto", "naive"), ("fused", "int8", "naive")]
    for kind, dtype, calibration in [*ways, ("plain", "auto", "naive"), ("plain", "int8", "none")]:
        symbol, data = network(r), r.normal(4, 3, 6, 6)
        shapes, _, state_shapes = symbol.infer_shape(data=data.shape)
        weights = drawn(r, symbol.list_arguments(), shapes)
        states = drawn(r, symbol.list_auxiliary_states(), state_shapes)
        if dtype is None:
            symbol = symbol.get_backend_symbol("MKLDNN")
        else:
            quantize = quantization.quantize_model_mkldnn if kind == "fused" else quantization.quantize_model
            symbol, weights, states = quantize(
                symbol, weights, states, label_names=None, calib_data=mx.io.NDArrayIter(data, batch_size=4),
                calib_mode=calibration, quantized_dtype=dtype, quantize_mode=r.pick("smart", "full"),
                excluded_sym_names=None if kind == "fused" else CONVOLUTIONS,
            )
        stored = {name: array.asnumpy() for name, array in {**weights, **states}.items()}
        name, tolerance = f"{kind}_{dtype or 'float32'}_{calibration}", TOLERANCE if dtype else 1e-4
        yield Case(name, symbol, {"data": data}, grad=False, stored=stored, tolerance=tolerance)

    low, high = np.array([-1.5], np.float32), np.array([2], np.float32)
    yield op("_contrib_quantize", r.between(-1.5, 2, 3, 5), low, high, out_type="int8", grad=False)
    yield op("_contrib_quantize", r.between(0, 2, 3, 5), 0 * high, high, grad=False)
    yield op("_contrib_quantize_v2", r.normal(3, 5), grad=False)
    positive = r.between(0, 3, 9)
    yield op("_contrib_quantize_v2", positive, out_type="auto", min_calib_range=0, max_calib_range=2, grad=False)
    yield op("_contrib_dequantize", r.indices(127, 3, 5, low=-127).astype("int8"), low, high, grad=False)
    yield op("_contrib_dequantize", r.indices(255, 3, 5).astype("uint8"), 0 * high, high, grad=False)
    yield op("_contrib_requantize", r.indices(1 << 24, 3, 5, low=-(1 << 24)).astype("int32"), -high, high, grad=False)
