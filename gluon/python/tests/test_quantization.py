"""What MXNet asks of oneDNN."""

import mxnet as mx
import numpy
import pytest
from mxnet import gluon, nd
from mxnet.contrib import quantization


@pytest.fixture
def net():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(8, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"), gluon.nn.MaxPool2D())
    net.add(gluon.nn.Conv2D(8, 1, activation="relu"), gluon.nn.Dense(5))
    net.initialize(mx.init.Xavier())
    return net


def error(actual, expected):
    return (nd.norm(actual - expected) / nd.norm(expected)).asscalar()


@pytest.mark.parametrize("mode", ["none", "naive", "entropy"])
def test_a_quantised_block_is_near_its_original_also_from_files(net, mode):
    x = nd.random.uniform(-1, 1, shape=(64, 3, 10, 10))
    batches = gluon.data.DataLoader(gluon.data.ArrayDataset(x, nd.zeros(64)), 16)
    quantized = quantization.quantize_net_v2(net, calib_data=batches, calib_mode=mode)
    quantized.hybridize(static_alloc=True)
    assert 1e-4 < error(quantized(x), net(x)) < 0.05
    quantized.export("small")
    assert ('"range"' in mx.sym.load("small-symbol.json").tojson()) == (mode != "none")
    assert error(gluon.SymbolBlock.imports("small-symbol.json", "data", "small-0000.params")(x), quantized(x)) < 1e-6


@pytest.mark.parametrize("layers", [["first", "second"], ["sg_mkldnn_conv_0", "sg_mkldnn_fully_connected_0"]])
def test_excluded_layers_stay_in_float32(layers):
    symbol = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=2, name="first")
    symbol = mx.sym.FullyConnected(symbol, num_hidden=2, name="second")
    shapes = dict(zip(symbol.list_arguments()[1:], symbol.infer_shape(data=(1, 2, 2, 2))[0][1:]))
    weights = {name: nd.ones(shape) for name, shape in shapes.items()}
    for count in range(3):
        settings = {"calib_mode": "none", "excluded_sym_names": layers[:count]}
        quantized, _, _ = quantization.quantize_model_mkldnn(symbol, weights, {}, **settings)
        assert quantized.tojson().count("_mxrs_int8_weights") == 2 - count
        assert quantized.infer_shape(data=(1, 2, 2, 2))[0][1:] == list(shapes.values())


def test_optimize_for_gives_the_same_answers(net):
    x = nd.random.normal(shape=(2, 3, 10, 10))
    expected = net(x)
    net.optimize_for(x, backend="MKLDNN", static_alloc=True)
    assert error(net(x), expected) < 1e-5
    with pytest.raises(mx.MXNetError, match="TensorRT"):
        mx.sym.var("x").optimize_for("TensorRT")


def test_the_entropy_cuts_a_rare_outlier_off():
    values = numpy.append(numpy.random.standard_normal(100_000), 40)
    counts, edges = numpy.histogram(values, 2001, (-40, 40))
    threshold, _ = nd.contrib.calibrate_entropy(nd.array(counts), nd.array(edges), num_quantized_bins=63)
    assert 3 < threshold.asscalar() < 10
