"""Arrays: memory, writes, files and other libraries."""

import pickle

import mxnet as mx
import numpy
import pytest
from mxnet import nd
from numpy.testing import assert_array_equal

VALUES = numpy.arange(24, dtype="float32").reshape(2, 1, 3, 4)


@pytest.mark.parametrize(
    "make, is_view",
    [
        (lambda x: x.reshape(-1), True),
        (lambda x: x[1], True),
        (lambda x: x.detach(), True),
        (lambda x: x.flatten(), False),
        (lambda x: x.squeeze(), False),
        (lambda x: x.expand_dims(0), False),
        (lambda x: nd.reshape(x, (-1,)), False),
        (lambda x: nd.BlockGrad(x), False),
        (lambda x: x[:, :, 1], False),
        (lambda x: x.astype("float32"), False),
    ],
)
def test_a_write_reaches_the_source_where_it_does_in_mxnet(make, is_view):
    x = nd.array(VALUES)
    make(x)[:] = -1
    assert (x.asnumpy() == -1).any() == is_view


@pytest.mark.parametrize("index", [1, (slice(None), 0, slice(None, None, -2)), (Ellipsis, 2), ([1, 0], 0, [2, 0])])
def test_assigning_gives_what_numpy_gives(index):
    x, expected = nd.array(VALUES), VALUES.copy()
    for value in (7, -VALUES[index]):
        x[index] = expected[index] = value
        assert_array_equal(x.asnumpy(), expected)


def test_numpys_numbers_serve_as_attributes():
    assert nd.zeros(tuple(numpy.array([2, 3]))).transpose(axes=tuple(numpy.array([1, 0]))).shape == (3, 2)


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
def test_files_and_pickles_keep_everything(stype):
    x = nd.array([[0, 0], [1, 0]], ctx=mx.cpu(1), dtype="float64").tostype(stype)
    nd.save("list.npy", [x, x])
    nd.save("named", {"0": x})
    for loaded in (pickle.loads(pickle.dumps(x)), nd.load("list.npy")[1], nd.load("named")["0"]):
        assert (loaded.stype, loaded.dtype) == (stype, numpy.float64)
        assert_array_equal(loaded.asnumpy(), [[0, 0], [1, 0]])
    assert pickle.loads(pickle.dumps(x)).context == mx.cpu(1)


def test_what_is_missing_is_named():
    with pytest.raises(mx.MXNetError, match="operator _contrib_fft"):
        nd.contrib.fft(nd.ones((2, 2)))
    with pytest.raises(mx.MXNetError, match="LibSVMIter"):
        mx.io.LibSVMIter(data_libsvm="x", data_shape=(1,), batch_size=1)
