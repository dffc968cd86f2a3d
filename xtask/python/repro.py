"""One of the five bug reports, as a program for MXNet's Python front end. `cargo xtask repro --python` runs it.

usage: python -m mxrs repro.py SCENARIO DEVICE [PART]
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import mxnet as mx
import numpy
from mxnet import autograd, gluon, nd

KIND, _, NUMBER = sys.argv[2].rstrip(")").partition("(")
DEVICE = mx.Context(KIND, int(NUMBER))


def require(holds: bool, what: str) -> None:
    print(f"  {what}")
    if not holds:
        sys.exit("  that is wrong")


def distance(a: Any, b: Any) -> float:
    a, b = a.asnumpy(), b.asnumpy()
    return float(numpy.linalg.norm(a - b) / numpy.linalg.norm(b))


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def network(name: str, **options: bool) -> Any:
    net = gluon.model_zoo.vision.get_model(name)
    net.initialize(mx.init.Xavier(magnitude=2), DEVICE)
    net.hybridize(**options)
    return net


def images(count: int, side: int) -> Any:
    return nd.random.uniform(shape=(count, 3, side, side), ctx=DEVICE)


def executor() -> None:
    net, x = network("resnet18_v1"), images(2, 64)
    net(x)
    net.export("model")
    arrays = {name: weight.data() for name, weight in net.collect_params().items()} | {"data": x}
    gradients = {name: nd.full(array.shape, numpy.nan, DEVICE) for name, array in arrays.items()}
    bound = mx.sym.load("model-symbol.json").bind(DEVICE, arrays, gradients, aux_states=arrays)
    bound.backward(nd.ones_like(bound.forward(is_train=False)[0]))
    net.hybridize(False)
    with autograd.record(train_mode=False):
        y = net(x)
    y.backward()
    weights = net.collect_params(".*weight").items()
    worst = numpy.max([distance(gradients[name], weight.grad()) for name, weight in weights])
    require(bool(worst < 1e-2), f"gradients after an inference-mode forward differ from the tape's by {worst:.1e}")


def reset_ctx() -> None:
    if sys.argv[3:]:
        other = mx.gpu(0) if mx.context.num_gpus() else mx.cpu(1)
        imported = gluon.SymbolBlock.imports("model-symbol.json", "data", "model-0000.params")
        imported.collect_params().reset_ctx(other)
        imported(nd.ones((8, 3, 224, 224), other))
        return
    net = network("resnet18_v1")
    net(images(1, 224))
    net.export("model")
    statuses = [subprocess.call([sys.executable, __file__, *sys.argv[1:], "exit"]) for _ in range(3)]
    require(not any(statuses), f"processes that end with work in flight exit with {statuses}")


def peaks(step: Callable[[], object], count: int) -> None:
    """The peak must level off, though nothing ever waits."""
    seen = []
    for _ in range(3):
        for _ in range(count):
            step()
        seen.append(peak_mib())
    require(seen[2] < 1.05 * seen[1], f"peak RSS after each {count} steps: {', '.join(f'{it:.0f}' for it in seen)} MiB")


def leak() -> None:
    net, loss = network("resnet18_v2", active=False), gluon.loss.SoftmaxCrossEntropyLoss()

    def step() -> None:
        with autograd.record():
            loss(net(images(32, 32)), nd.zeros(32, DEVICE))

    peaks(step, 25)


def export() -> None:
    for name in ("mobilenet1.0", "squeezenet1.0", "densenet121", "resnet18_v2"):
        net, x = network(name), images(1, 224)
        y = net(x)
        net.export(name)
        gap = distance(gluon.SymbolBlock.imports(f"{name}-symbol.json", "data", f"{name}-0000.params", DEVICE)(x), y)
        require(gap < 1e-5, f"{name} differs from its import by {gap:.1e}")


def static_alloc() -> None:
    net = network("resnet18_v1", static_alloc=True)
    peaks(lambda: net(images(4, 224)), 40)


if __name__ == "__main__":
    mx.random.seed(0)
    scenarios = {it.__name__.replace("_", "-"): it for it in (executor, reset_ctx, leak, export, static_alloc)}
    scenario = scenarios[sys.argv[1]]
    if sys.argv[3:]:
        scenario()
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            scenario()
