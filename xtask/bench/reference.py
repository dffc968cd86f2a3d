"""The tasks that run in MXNet's environment: checking an answer, making files, and the chain of additions."""

import json
import subprocess
import sys
import tempfile
import time

import ndfile
import numpy as np

OUTPUT_TOLERANCE = {"f32": 1e-3, "bf16": 2e-2, "int8": 0.15}
# At this depth a rounding flips a few ReLUs, which moves the gradients by a few percent.
GRADIENT_TOLERANCE = 0.15


def random_image(lengths: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(tuple(map(int, lengths.split(","))), np.float32)


def distance(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """Relative, in the Euclidean norm over all the arrays."""

    def squares(arrays: list[np.ndarray]) -> float:
        return sum(float(np.square(array, dtype=np.float64).sum()) for array in arrays)

    return (squares([a - e for a, e in zip(actual, expected, strict=True)]) / squares(expected)) ** 0.5


def check(mxrs: str, mode: str, prefix: str, lengths: str, precision: str) -> None:
    """Ends with an error unless mxrs gives MXNet's output and, if it trains in f32, its gradients."""
    import mxnet as mx

    if "MXRS" in mx.runtime.Features():
        raise SystemExit("MXNet has loaded mxrs's libmxnet; take that off the library path")

    image = random_image(lengths)
    symbol, weights, states = mx.model.load_checkpoint(prefix, 0)
    # The two draw different masks, so a network with dropout is compared in inference mode.
    backward = mode == "train" and precision == "f32"
    training = backward and '"Dropout"' not in symbol.tojson()
    gradients = {name: mx.nd.zeros_like(weight) for name, weight in weights.items() if backward}
    executor = symbol.bind(mx.cpu(), {**weights, "data": mx.nd.array(image)}, gradients or None, aux_states=states)
    output = executor.forward(training)[0].asnumpy()
    head = np.random.default_rng(1).standard_normal(output.shape, np.float32)

    with tempfile.TemporaryDirectory() as folder:
        ndfile.save(f"{folder}/in.params", {"data": image})
        ndfile.save(f"{folder}/head.params", {"head:0": head})
        flags = ["--train", "--backward", f"{folder}/head.params"] if training else []
        files = ["--input", f"{folder}/in.params", "--output", f"{folder}/out.params"]
        flags += ["--precision", precision] if precision == "bf16" else []
        model = f"{prefix}-mxrs-int8" if precision == "int8" else prefix
        subprocess.run([mxrs, "run", model, *files, *flags], check=True)
        results = ndfile.load(f"{folder}/out.params")

    errors = {"output": distance([results["out:0"]], [output])}
    if training:
        executor.backward(mx.nd.array(head))
        expected = [gradient.asnumpy() for gradient in gradients.values()]
        errors["gradients"] = distance([results[f"grad:{name}"] for name in gradients], expected)
    if not (errors["output"] <= OUTPUT_TOLERANCE[precision] and errors.get("gradients", 0) <= GRADIENT_TOLERANCE):
        sys.exit(f"mxrs differs from MXNet: {errors}")
    print(json.dumps(errors))


def image(path: str, lengths: str) -> None:
    ndfile.save(path, {"data": random_image(lengths)})


def denormal(source: str, target: str) -> None:
    """Copies a checkpoint with a fifth of every weight array denormal, BatchNorm's gamma and beta included."""
    rng, arrays = np.random.default_rng(0), ndfile.load(source)
    for name in (name for name in arrays if name.startswith("arg:")):
        tiny = rng.uniform(-1e-38, 1e-38, arrays[name].shape).astype(np.float32)
        arrays[name] = np.where(rng.random(tiny.shape) < 0.2, tiny, arrays[name])
    ndfile.save(target, arrays)


def additions() -> None:
    import mxnet as mx

    total, one = mx.nd.zeros(16), mx.nd.ones(16)
    (total + one).wait_to_read()
    start = time.perf_counter()
    for _ in range(100_000):
        total = total + one
    if total.asnumpy().tolist() != [100_000] * 16:
        sys.exit(f"the sum is {total}")
    print(json.dumps({"median_ms": 1000 * (time.perf_counter() - start)}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
