"""Checks `mxrs export --params` against MXNet 1.9.1. Run it with a Python that has MXNet.

For each network, MXNet saves random weights by `save_parameters` and by `export`. mxrs exports each file
again, and the result must open in MXNet and give the outputs of MXNet's own network.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon.model_zoo import vision

NAMES = (
    [f"resnet{depth}_v{version}" for version in (1, 2) for depth in (18, 34, 50, 101, 152)]
    + [f"vgg{depth}{suffix}" for suffix in ("", "_bn") for depth in (11, 13, 16, 19)]
    + [f"densenet{depth}" for depth in (121, 161, 169, 201)]
    + [f"{family}{width}" for family in ("mobilenet", "mobilenetv2_") for width in (1.0, 0.75, 0.5, 0.25)]
    + ["alexnet", "squeezenet1.0", "squeezenet1.1", "inceptionv3"]
)
TOLERANCE = 1e-4


def input_shape(name: str) -> tuple:
    size = 299 if name == "inceptionv3" else 224
    return (1, 3, size, size)


def random_network(name: str, image: mx.nd.NDArray) -> mx.gluon.HybridBlock:
    """No two arrays are alike, so that a swapped pair changes the output."""
    net = vision.get_model(name)
    net.collect_params().setattr("grad_req", "null")
    net.infer_shape(image)
    noise = np.random.default_rng(0).uniform(-1, 1, 1_000_003).astype("float32")
    net.collect_params().setattr("init", mx.init.Zero())
    net.initialize()
    for index, parameter in enumerate(net.collect_params().values()):
        values = np.resize(np.roll(noise, 7919 * index), parameter.shape)
        if parameter.name.endswith("weight"):
            values *= np.sqrt(4.5 / values[0].size)
        else:
            values = 0.2 * values + parameter.name.endswith(("gamma", "running_var"))
        parameter.set_data(mx.nd.array(values))
    return net


def errors_of(mxrs: str, name: str) -> list:
    """The largest difference for each way of saving, relative to the largest output."""
    image = mx.nd.random.normal(shape=input_shape(name))
    net = random_network(name, image)
    net.hybridize()
    expected = net(image).asnumpy()
    errors = []
    for save in (lambda stem: net.save_parameters(f"{stem}-0000.params"), net.export):
        with tempfile.TemporaryDirectory() as folder:
            theirs, ours = Path(folder, "theirs"), Path(folder, "ours")
            save(str(theirs))
            command = [mxrs, "export", name, str(ours), "--params", f"{theirs}-0000.params"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            reopened = mx.gluon.SymbolBlock.imports(f"{ours}-symbol.json", ["data"], f"{ours}-0000.params")
            actual = reopened(image).asnumpy()
        assert actual.shape == expected.shape, f"{name} gives {actual.shape}, not {expected.shape}"
        errors.append(float(np.abs(actual - expected).max() / np.abs(expected).max()))
    return errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mxrs", help="the mxrs command")
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Cannot decide type")
    mx.random.seed(0)
    passed = 0
    for name in arguments.names:
        try:
            errors = errors_of(arguments.mxrs, name)
        except (subprocess.CalledProcessError, mx.MXNetError, AssertionError) as error:
            print(f"{name:<18} FAILED: {error}", flush=True)
            continue
        agrees = all(error <= TOLERANCE for error in errors)
        passed += agrees
        verdict = "ok" if agrees else "FAILED"
        print(f"{name:<18} save_parameters {errors[0]:.1e}  export {errors[1]:.1e}  {verdict}", flush=True)
    print(f"{passed} of {len(arguments.names)} networks agree")
    return int(passed < len(arguments.names))


if __name__ == "__main__":
    sys.exit(main())
