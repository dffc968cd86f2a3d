#!/usr/bin/env python3
"""Imports what the standard's node tests leave out, and compares with ONNX Runtime. Also checks exported samplers.

usage: variants.py MXRS. Needs numpy, onnx and onnxruntime.
"""

import itertools
import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from imports import outcome
from onnx import helper, numpy_helper, parser, reference
from onnxruntime import quantization

Arrays = dict[str, np.ndarray]
Model = tuple[str, onnx.ModelProto, Arrays]
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def node(op: str, inputs: list[Any], outputs: int = 1, opset: int = 21, **attributes: Any) -> Model:
    """One node. Its first input is given, and the others are stored."""
    names, results = [f"x{at}" * (it is not None) for at, it in enumerate(inputs)], [f"y{at}" for at in range(outputs)]
    given = helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(inputs[0].dtype), inputs[0].shape)
    stored = [numpy_helper.from_array(it, name) for it, name in zip(inputs[1:], names[1:], strict=True) if name]
    nodes = [helper.make_node(op, names, results, **attributes)]
    graph = helper.make_graph(nodes, op, [given], [onnx.ValueInfoProto(name=name) for name in results], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return f"{op} {opset} {attributes}", model, {"x0": inputs[0]}


def windows() -> Iterator[Model]:
    image = floats(2, 4, 9, 8)
    pads: list[dict[str, Any]] = [{"pads": it} for it in ([0] * 4, [1] * 4, [0, 1, 1, 0], [2, 0, 1, 1])]
    for stride, padding in itertools.product(
        (1, 2, 3), pads + [{"auto_pad": it} for it in ("SAME_UPPER", "SAME_LOWER")]
    ):
        common = {"strides": [stride, 2], **padding}
        yield node("Conv", [image, floats(6, 2, 3, 2), floats(6)], group=2, **common)
        yield node("ConvTranspose", [image, floats(4, 3, 3, 3), floats(6)], group=2, **common)
        for ceil in (0, 1) if "pads" in padding else (0,):
            common |= {"kernel_shape": [3, 2], "ceil_mode": ceil}
            yield from (node("MaxPool", [image - 9], outputs, **common) for outputs in (1, 2))
            yield from (node("AveragePool", [image], count_include_pad=it, **common) for it in (0, 1))


def resizing() -> Iterator[Model]:
    image, mappings = floats(1, 2, 5, 6), ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, mapping in itertools.product(("nearest", "linear", "cubic"), mappings):
        settings: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": mapping}
        for scale in (2, 0.5, 1.7):
            yield node("Resize", [image, None, np.array([1, 1, scale, scale], np.float32)], **settings)
        yield from (node("Resize", [image, None, None, ints(1, 2, *size)], **settings) for size in ((11, 4), (1, 9)))
    for mode, opset, scale in itertools.product(("nearest", "linear"), (9, 10), (2, 1.5)):
        scales = np.array([1, 1, scale, 3], np.float32)
        yield node("Upsample" if opset == 9 else "Resize", [image, scales], opset=opset, mode=mode)


def recurrent() -> Iterator[Model]:
    extras: dict[str, list[dict[str, Any]]] = {
        "RNN": [{}, {"clip": 0.7}],
        "GRU": [{}, {"linear_before_reset": 1}, {"linear_before_reset": 1, "clip": 0.7}],
        "LSTM": [{}, {"clip": 0.7}, {"input_forget": 1}],
    }
    for (op, gates), direction, lengths in itertools.product(
        (("RNN", 1), ("GRU", 3), ("LSTM", 4)),
        ("forward", "reverse", "bidirectional"),
        (None, np.array([5, 2], np.int32)),
    ):
        count, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
        weights = [floats(count, 3 * gates, 4), floats(count, 3 * gates, 3), floats(count, 6 * gates)]
        inputs = [floats(5, 2, 4), *weights, lengths, *(floats(count, 2, 3) for _ in range(states))]
        yield from (node(op, inputs, 1 + states, hidden_size=3, direction=direction, **it) for it in extras[op])


def others() -> Iterator[Model]:
    x = floats(3, 4, 5)
    for left, right, bias in itertools.product((0, 1), (0, 1), (None, floats(4), floats(4, 1), floats())):
        yield node("Gemm", [floats(4, 4), floats(4, 4), bias], transA=left, transB=right, alpha=1.0 + left, beta=0.5)
    for start, end, step in itertools.product((-9, -2, 0, 3, 9), (-(2**63), -1, 2, 2**63 - 1), (-2, -1, 1, 3)):
        yield node("Slice", [x, ints(start), ints(end), ints(-1), ints(step)])
    yield from (node("Softmax", [x], opset=opset, axis=1) for opset in (11, 13))
    yield from (node("Pad", [x, ints(0, 2, -1, 1, -1, 3)], mode=mode) for mode in ("constant", "edge", "reflect"))
    yield node("Pad", [x], opset=9, pads=[0, 1, 2, 1, 0, 0], value=3.0)
    yield node("Clip", [x], opset=9, min=-0.5)
    yield node("Slice", [x], opset=9, starts=[1], ends=[3], axes=[2])
    yield node("Tile", [x[:1], ints(3, 1, 2)])
    yield node("GatherND", [x, ints(1, -1, 0, 2).reshape(2, 2)])
    yield node("GatherND", [x, ints(1, -1, 0).reshape(3, 1)], batch_dims=1)
    yield node("ScatterND", [x, ints(1, -1, 0, 2).reshape(2, 2), floats(2, 5)])
    yield node("ScatterElements", [x, ints(1, -1, 0, 2).reshape(2, 1, 2), floats(2, 1, 2)], axis=1)
    yield node("MeanVarianceNormalization", [x[None]])
    yield node("GroupNormalization", [x, floats(4), floats(4)], num_groups=2)
    for mapping in ("half_pixel", "output_half_pixel"):
        boxes = [np.array([[0.5, 1, 3.5, 2.5]], np.float32), ints(0)]
        yield node(
            "RoiAlign", [x[None], *boxes], output_height=2, output_width=3, coordinate_transformation_mode=mapping
        )
    yield node("MaxRoiPool", [x[None], np.array([[0, 1, 0, 4, 3]], np.float32)], pooled_shape=[2, 3])
    text = """<ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[N, 4, 5] x) => (float[] y, float[] z) {
            half = own.Scaled <factor = 0.5> (x)
            y = own.Scaled (half)
            parts = SplitToSequence <axis = 1, keepdims = 0> (x)
            z = ConcatFromSequence <axis = 0, new_axis = 1> (parts)
        }
        <domain: "own", opset_import: ["": 21]>
        Scaled <factor: float = 3.0> (a) => (b) { by = Constant <value_float: float = @factor> () b = Mul(a, by) }"""
    yield "functions and sequences", parser.parse_model(text), {"x": x}


def check_quantised(mxrs: str, scratch: Path) -> Iterator[bool]:
    """Roundings may fall differently, so mxrs must be as near to the float32 model as ONNX Runtime is."""
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        main (float[N, 3, 16, 16] x) => (float[N, 10] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)  b = Relu(a)
            c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            d = Conv <pads = [1, 1, 1, 1]> (c, w1, b1)  e = Add(c, d)  f = Concat <axis = 1> (e, c)
            g = GlobalAveragePool(f)  h = Flatten(g)  i = Gemm <transB = 1> (h, w2, b2)  j = Sigmoid(i)
            y = MatMul(j, w3)
        }""")
    shapes = {
        "w0": (16, 3, 3, 3),
        "b0": (16,),
        "w1": (16, 16, 3, 3),
        "b1": (16,),
        "w2": (24, 32),
        "b2": (24,),
        "w3": (24, 10),
    }
    model.graph.initializer.extend(numpy_helper.from_array(floats(*shape) / 6, name) for name, shape in shapes.items())
    source, target, feed = scratch / "float.onnx", scratch / "int8.onnx", {"x": floats(32, 3, 16, 16)}
    onnx.save(model, source)
    exact = onnxruntime.InferenceSession(source).run(None, feed)[0]

    class Samples(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.left = [feed]

        def get_next(self) -> Arrays | None:
            return self.left.pop() if self.left else None

    types = quantization.QuantType
    for form, by_channel in itertools.product([*quantization.QuantFormat, None], (False, True)):
        if form is None:
            quantization.quantize_dynamic(source, target, per_channel=by_channel, weight_type=types.QInt8)
        else:
            data = types.QUInt8 if by_channel or form == quantization.QuantFormat.QOperator else types.QInt8
            quantization.quantize_static(source, target, Samples(), form, per_channel=by_channel, activation_type=data)
        # Without its fusions, the runtime's sums do not saturate on AVX2.
        theirs = reference.ReferenceEvaluator(str(target)) if form == quantization.QuantFormat.QDQ else None
        runtime: Any = theirs or onnxruntime.InferenceSession(target)
        errors = [np.linalg.norm(it - exact) for it in (ran(mxrs, target, feed)[0], runtime.run(None, feed)[0])]
        if errors[0] > 1.2 * errors[1]:
            print(f"WRONG quantised {form} {by_channel}: off by {errors[0]}, and the runtime by {errors[1]}")
        yield errors[0] <= 1.2 * errors[1]


def ran(mxrs: str, model: Path, feed: Arrays) -> list[np.ndarray]:
    given, result = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(given, allow_pickle=False, **feed)
    subprocess.run([mxrs, "run", model, "--input", given, "--output", result], check=True)
    return list(np.load(result).values())


def check_samplers(mxrs: str, scratch: Path) -> Iterator[bool]:
    """The exported draws must have mxrs's distribution, by the Kolmogorov-Smirnov distance."""
    count = 20_000
    cases: dict[str, list[list[float]]] = {
        "gamma": [[0.2, 1, 7.5], [2, 1, 0.5]],
        "poisson": [[0, 0.7, 9.9, 10, 37, 1e5]],
        "negative_binomial": [[3, 20], [0.4, 0.7]],
        "generalized_negative_binomial": [[2, 30, 4], [0.5, 0.1, 0]],
    }
    for name, parameters in cases.items():
        feed = {f"p{at}": np.array(values, np.float32) for at, values in enumerate(parameters)}
        nodes: list[dict[str, Any]] = [{"op": "null", "name": key, "inputs": []} for key in feed]
        inputs = [[at, 0, 0] for at in range(len(feed))]
        nodes.append({"op": f"_sample_{name}", "name": "y", "attrs": {"shape": str(count)}, "inputs": inputs})
        symbol, model = scratch / "sampler.json", scratch / "sampler.onnx"
        symbol.write_text(json.dumps({"nodes": nodes, "heads": [[len(feed), 0, 0]]}))
        shapes = [f"--shape={key}={len(values)}" for key, values in feed.items()]
        subprocess.run([mxrs, "convert", symbol, model, *shapes], check=True, stdout=subprocess.DEVNULL)
        drawn = onnxruntime.InferenceSession(model).run(None, feed)[0]
        for theirs, ours in zip(np.sort(drawn), np.sort(ran(mxrs, symbol, feed)[0]), strict=True):
            distance = (
                np.abs(np.searchsorted(theirs, ours, "right") - np.searchsorted(ours, ours, "right")).max() / count
            )
            # Two samples of one distribution are further apart once in ten billion times.
            if distance > 0.035:
                print(f"WRONG exported {name}: at a distance of {distance}")
            yield distance <= 0.035


def main(mxrs: str, scratch: Path) -> int:
    results: list[bool] = []
    path = scratch / "model.onnx"
    for name, model, feed in itertools.chain(windows(), resizing(), recurrent(), others()):
        onnx.save(
            model, path, save_as_external_data=len(results) % 7 == 0, location=f"{len(results)}.data", size_threshold=99
        )
        expected = onnxruntime.InferenceSession(path).run(None, feed)
        results.append(outcome(mxrs, (name, path, feed, expected), scratch) == "right")
    results += [*check_quantised(mxrs, scratch), *check_samplers(mxrs, scratch)]
    print(f"{sum(results)} of {len(results)} right")
    return int(not all(results))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(sys.argv[1], Path(folder)))
