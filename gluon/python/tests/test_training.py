"""Gradients, graphs, modules and optimizers."""

import subprocess
from pathlib import Path

import mxnet as mx
import numpy
import pytest
from mxnet import autograd, gluon, nd
from mxrs.mends import library
from numpy.testing import assert_allclose, assert_array_equal


@mx.operator.register("cube")
class CubeProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        class Cube(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], nd.array(in_data[0].asnumpy() ** 3))

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], 3 * in_data[0] ** 2 * out_grad[0])

        return Cube()


def gradient(function, x):
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_custom_operator_is_differentiated(hybridized):
    block = gluon.nn.HybridLambda(lambda F, x: F.Custom(2 * x, op_type="cube") + x)
    block.hybridize(hybridized)
    assert_array_equal(gradient(block, nd.array([1, 2])), [25, 97])


def test_a_function_has_its_own_gradient():
    class Straight(autograd.Function):
        def forward(self, x):
            return x.round()

        def backward(self, head):
            return 2 * head

    assert_array_equal(gradient(lambda x: Straight()(x) * 3, nd.array([0.2, 1.7])), [6, 6])


def test_integers_have_gradients():
    assert_array_equal(gradient(lambda x: x[1:] * 3, nd.array([1, 2, 3], dtype="int32")), [0, 3, 3])


def test_an_old_result_is_a_constant_in_the_next_record():
    x = nd.array([3])
    x.attach_grad()
    state = nd.ones(1)
    for expected in (1, 3, 9):
        with autograd.record():
            state = state * x
        state.backward()
        assert x.grad.asscalar() == expected


@pytest.mark.parametrize("hybridized", [False, True])
def test_only_a_recorded_pass_moves_the_statistics(hybridized):
    norm = gluon.nn.BatchNorm(in_channels=1, momentum=0.5)
    norm.initialize()
    norm.hybridize(hybridized)
    for scope, expected in [(autograd.train_mode, 0), (autograd.record, 2)]:
        with scope():
            norm(nd.array([[3], [5]]))
        assert norm.running_mean.data().asscalar() == expected


def test_a_second_backward_of_an_executor_has_the_same_dropout():
    executor = mx.sym.Dropout(mx.sym.var("x"), 0.5).simple_bind(mx.cpu(), x=(100,))
    kept = executor.forward(True, x=nd.ones(100))[0].asnumpy()
    for _ in range(2):
        executor.grad_dict["x"][:] = -1
        executor.backward(nd.ones(100))
        assert_array_equal(executor.grad_dict["x"].asnumpy(), kept)


def test_shapes_follow_backwards_through_an_unrolled_cell():
    output, _ = mx.rnn.LSTMCell(5).unroll(2, mx.sym.var("data"), merge_outputs=True)
    assert output.simple_bind(mx.cpu(), data=(4, 2, 3)).forward()[0].shape == (4, 2, 5)
    layer = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=64, num_group=64)
    assert layer.infer_shape_partial(x=(0, 0, 8, 0))[:2] == ([(0, 0, 8, 0), (64, 0, 3, 3), (64,)], [(0, 64, 6, 0)])


@pytest.mark.parametrize(
    "name", ["sgd", "nag", "signum", "adam", "adagrad", "rmsprop", "ftrl", "ftml", "lamb", "lars", "adadelta"]
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_optimizer_finds_the_minimum(name, dtype):
    weight = gluon.Parameter("weight", shape=(2, 2), dtype=dtype, init=mx.init.One())
    weight.initialize()
    settings = {"rho": 0.5, "epsilon": 1e-3} if name == "adadelta" else {"learning_rate": 0.05}
    settings.update({"eta": 0.5} if name == "lars" else {})
    trainer = gluon.Trainer([weight], name, {**settings, "multi_precision": dtype == "float16"})
    for _ in range(300):
        with autograd.record():
            loss = (weight.data() - 1.5).square()
        loss.backward()
        trainer.step(1)
    assert_allclose(weight.data().asnumpy(), 1.5, atol=0.15)


def test_a_sparse_gradient_leaves_the_other_rows():
    table = gluon.nn.Embedding(4, 2, sparse_grad=True, weight_initializer="ones")
    table.initialize()
    with autograd.record():
        loss = table(nd.array([1, 1]))
    loss.backward()
    gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 0.25, "wd": 1, "momentum": 0.9}).step(1)
    assert table.weight.data().asnumpy()[:, 0].tolist() == [1, 0.25, 1, 1]


def test_a_module_on_two_devices_learns():
    points = numpy.random.normal(size=(64, 2)).astype("float32")
    batches = mx.io.NDArrayIter(points, points[:, 0] > points[:, 1], 16)
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    module = mx.mod.Module(net, context=[mx.cpu(0), mx.cpu(1)])
    module.fit(batches, num_epoch=20, optimizer_params={"learning_rate": 1})
    assert module.score(batches, "acc")[0][1] > 0.95


def test_the_profiler_counts_operators():
    mx.profiler.set_config(aggregate_stats=True, filename="trace.json")
    mx.profiler.set_state("run")
    nd.sqrt(nd.ones(3)).wait_to_read()
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    assert "sqrt" in mx.profiler.dumps() and "sqrt" in Path("trace.json").read_text()


def test_the_c_example_predicts_what_python_does():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(3, 3), gluon.nn.BatchNorm(), gluon.nn.Dense(4))
    net.initialize()
    net.hybridize()
    expected = net(nd.ones((2, 1, 5, 5))).asnumpy()
    net.export("net")
    capi, folder = Path(__file__).parents[2] / "capi", library().parent
    linking = [f"-L{folder}", f"-l:{library().name}", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", "-Wall", "-Werror", f"-I{capi}/include", capi / "examples/predict.c", *linking], check=True)
    printed = subprocess.check_output(["./a.out", "net-symbol.json", "net-0000.params", "2", "1", "5", "5"])
    assert_allclose(list(map(float, printed.split())), expected.ravel(), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda _, x: x.astype("int32"), 1),
        (lambda _, x: (x.astype("int32") * 3).astype("float32") * 1.5, 3),
        (lambda F, x: F.argsort(x, dtype="int32"), 0),
    ],
)
def test_a_gradient_passes_through_integers_and_replaces_the_last(function, expected, hybridized):
    x, block = nd.array([1.5, 2.5]), gluon.nn.HybridLambda(function)
    block.hybridize(hybridized)
    x.attach_grad()
    x.grad[:] = 7
    with autograd.record():
        y = block(x)
    y.backward()
    assert_array_equal(x.grad.asnumpy(), [expected] * 2)


def test_a_backward_pass_through_bools_gives_zeros():
    x = mx.np.array([1.5, -2.5])
    x.attach_grad()
    x.grad[:] = 7
    with autograd.record():
        y = (x > 0).astype("float32")
    y.backward()
    assert_array_equal(x.grad.asnumpy(), [0, 0])


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("kernel, groups", [(1, 1), (3, 1), (3, 32)])
def test_a_relu_layer_makes_a_nan_zero(kernel, groups, hybridized):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(32, kernel, groups=groups), gluon.nn.BatchNorm(in_channels=32), gluon.nn.Activation("relu"))
    net.initialize(mx.init.One())
    net.hybridize(hybridized)
    net[1].running_var.set_data(nd.array([1, -1] * 16))
    y = net(nd.ones((1, 32, 18, 18))).asnumpy()
    assert_allclose(y[:, ::2], kernel * kernel * 32 // groups, rtol=1e-3)
    assert_array_equal(y[:, 1::2], 0)


def test_padding_is_a_label_that_no_class_matches():
    x = nd.zeros((2, 2))
    assert_array_equal(gradient(lambda x: nd.SoftmaxOutput(x, nd.array([-1, 1])), x), [[0.5, 0.5], [0.5, -0.5]])
