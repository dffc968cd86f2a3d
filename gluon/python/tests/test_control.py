"""Loops, branches and masks in hybridized blocks, and operators that are written in Python."""

import json

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd
from numpy.testing import assert_allclose


class Recurrent(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell = gluon.nn.Dense(3, in_units=3, activation="tanh")

    def hybrid_forward(self, F, x):
        def step(row, state):
            state = F.contrib.cond(row.sum() > 0, lambda: self.cell(state + row), lambda: state * row)
            return state, state

        outputs, _ = F.contrib.foreach(step, x, x.mean(axis=0))
        return F.contrib.boolean_mask(outputs, x.max(axis=(1, 2)) > 0.5)


def test_a_hybridized_or_exported_loop_gives_what_python_does(tmp_path):
    def answers(block):
        with autograd.record():
            y = block(x)
        y.backward()
        return np.concatenate([y.asnumpy().ravel(), x.grad.asnumpy().ravel()])

    x, net = nd.sin(nd.arange(30) / 3).reshape(5, 2, 3), Recurrent()
    x.attach_grad()
    net.initialize()
    expected = answers(net)
    net.hybridize()
    assert_allclose(answers(net), expected, atol=1e-6)
    net.export(f"{tmp_path}/net")
    imported = gluon.SymbolBlock.imports(f"{tmp_path}/net-symbol.json", ["data"], f"{tmp_path}/net-0000.params")
    assert_allclose(answers(imported), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("base", [mx.operator.NumpyOp, mx.operator.NDArrayOp])
def test_the_forerunners_of_custom_ops_train_and_are_profiled(base, tmp_path):
    class Square(base):
        def forward(self, in_data, out_data):
            out_data[0][:] = in_data[0] ** 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * in_data[0] * out_grad[0]

    executor = Square()(mx.sym.var("x")).simple_bind(mx.cpu(), x=(2,))
    mx.profiler.set_config(filename=f"{tmp_path}/profile.json", aggregate_stats=True)
    mx.profiler.set_state("run")
    assert_allclose(executor.forward(True, x=nd.array([2, 3]))[0].asnumpy(), [4, 9])
    executor.backward(nd.array([1, 10]))
    timed = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]["Custom Operator"]
    mx.profiler.set_state("stop")
    assert_allclose(executor.grad_dict["x"].asnumpy(), [4, 60])
    assert sum(name.endswith("::pure_python") for name in timed) == 2
