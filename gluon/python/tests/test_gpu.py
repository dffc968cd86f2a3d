"""What `cargo xtask gpu-simulate` runs."""

import os

import mxnet as mx
import pytest
from mxnet import autograd, gluon, nd
from numpy.testing import assert_allclose

pytestmark = pytest.mark.skipif(not os.environ.get("MXRS_TEST_GPU"), reason="MXRS_TEST_GPU is not set")


def trained(device, hybridized):
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"), gluon.nn.Dense(3))
    net.initialize(ctx=device)
    net.hybridize(hybridized)
    trainer, x = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}), nd.random.normal(shape=(2, 1, 6, 6))
    x = x.as_in_context(device)
    x[0, 0, 1] = 2
    for _ in range(2):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), nd.array([0, 2], device))
        loss.backward()
        trainer.step(2)
    assert loss.context == device
    return net(x).asnumpy()


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_gpu_trains_as_a_cpu_does(hybridized):
    assert mx.context.num_gpus() > 0
    assert_allclose(trained(mx.gpu(0), hybridized), trained(mx.cpu(), hybridized), rtol=1e-3, atol=1e-5)
