"""Memory that other libraries and other processes use too."""

import multiprocessing
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import mxnet as mx
import numpy
import pytest
from mxnet import gluon, nd
from numpy.testing import assert_allclose, assert_array_equal


def test_dlpack_lends_the_memory_itself():
    x = nd.zeros((2, 3))
    nd.from_dlpack(x.to_dlpack_for_write())[:] = 5
    assert (x.asnumpy() == 5).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "uint8"])
def test_writes_go_both_ways_between_numpy_and_an_array_from_it(dtype):
    whole = numpy.zeros(100_001, dtype)
    x = nd.from_numpy(whole[1:])
    x += 2
    x.wait_to_read()
    assert_array_equal(whole, [0] + [2] * 100_000)
    whole[1] = 7
    assert (x + 1).asnumpy()[:2].tolist() == [8, 3]


def test_numpys_array_lasts_as_long_as_work_needs_it():
    source = numpy.ones((300, 300), "float32")
    watcher, x = weakref.ref(source), nd.from_numpy(source)
    del source
    assert watcher() is not None
    product = nd.dot(x, x)
    del x
    assert (product.asnumpy() == 300).all()
    nd.waitall()
    assert watcher() is None


def test_a_graph_sees_what_numpy_writes_to_its_weight():
    whole = numpy.ones((1, 32, 16, 3, 3), "float32")
    layer = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), kernel=(3, 3), num_filter=32, no_bias=True)
    graph = gluon.SymbolBlock(layer, [mx.sym.var("x"), mx.sym.var("w")])
    x, weight = nd.ones((1, 16, 3, 3)), nd.from_numpy(whole[0])
    for value in (1, 2):
        whole[:] = value
        assert_allclose(graph(x, weight).asnumpy(), 144 * value, rtol=1e-5)


def increase(sent):
    x = pickle.loads(sent)
    x += 1
    x.wait_to_read()


@pytest.mark.parametrize("make", [nd.ones, lambda shape, ctx: nd.ones(shape).as_in_context(ctx)])
def test_another_process_writes_to_an_array_in_shared_memory(make):
    x = make((2, 3), ctx=mx.Context("cpu_shared", 0))
    child = multiprocessing.get_context("fork").Process(target=increase, args=[bytes(ForkingPickler.dumps(x))])
    child.start()
    child.join()
    assert (child.exitcode, x.asnumpy().tolist()) == (0, [[2] * 3] * 2)
