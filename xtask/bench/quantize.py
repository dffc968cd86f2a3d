"""Makes each runtime's int8 model with that runtime's own tool. usage: quantize.py MODEL PREFIX"""

import sys
from typing import Any

import nncf
import numpy as np
import onnx
import openvino
import sequences
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, sample: dict[str, np.ndarray]) -> None:
        self.left = [sample]

    def get_next(self) -> Any:
        return self.left.pop() if self.left else None


def for_openvino(model: str, prefix: str, sample: dict[str, np.ndarray]) -> None:
    kind = nncf.ModelType.TRANSFORMER if model in sequences.ENCODERS else None
    graph = openvino.Core().read_model(f"{prefix}.onnx")
    graph = nncf.quantize(graph, nncf.Dataset([sample]), subset_size=1, model_type=kind)
    openvino.save_model(graph, f"{prefix}-int8.xml", compress_to_fp16=False)


def for_onnxruntime(model: str, prefix: str, sample: dict[str, np.ndarray]) -> None:
    target, folded = f"{prefix}-int8.onnx", f"{prefix}-folded.onnx"
    if model in sequences.WIDTH:
        quantization.quantize_dynamic(f"{prefix}.onnx", target)
        return
    # MXNet lists the weights among the inputs, which would keep BatchNorm from being folded.
    graph = onnx.load(f"{prefix}.onnx")
    inputs = [value for value in graph.graph.input if value.name == "data"]
    del graph.graph.input[:]
    graph.graph.input.extend(inputs)
    onnx.save(graph, folded)
    quantization.quant_pre_process(folded, folded, skip_symbolic_shape=True)
    quantization.quantize_static(folded, target, Samples(sample), activation_type=quantization.QuantType.QUInt8)


if __name__ == "__main__":
    name, files = sys.argv[1:]
    for make in (for_openvino, for_onnxruntime):
        make(name, files, {"data": np.load(f"{files}-calibration.npy")})
