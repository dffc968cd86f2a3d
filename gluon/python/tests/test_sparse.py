"""The rows that row-sparse arrays have, which decide what a lazy update touches."""

import mxnet as mx
import pytest
from mxnet import autograd, gluon, nd
from numpy.testing import assert_array_equal


def rows(x):
    return x.indices.asnumpy().tolist()


def with_zeros(indices):
    return nd.sparse.row_sparse_array(([[0, 0], [1, 2]], indices), shape=(5, 2))


def test_a_row_of_zeros_stays_through_operators():
    x, y = with_zeros([0, 2]), with_zeros([3, 4])
    assert ((x * 2).stype, (x + 1).stype) == ("row_sparse", "default")
    assert rows(x) == rows(x * 2) == rows(x.copy()) == rows(x.as_in_context(mx.cpu(1))) == [0, 2]
    assert rows(x + y) == rows(nd.sparse.add_n(x, y)) == [0, 2, 3, 4]
    assert rows(nd.sparse.retain(x, nd.array([0, 1]))) == [0, 1]
    assert rows(nd.zeros_like(x)) == []


@pytest.mark.parametrize("devices", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)]])
@pytest.mark.parametrize("hybridized", [False, True])
def test_a_row_that_was_looked_up_decays_though_its_gradient_is_zero(hybridized, devices):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.HybridLambda(lambda _, x: x + 1), gluon.nn.Embedding(5, 1, sparse_grad=True))
    net.initialize(mx.init.One(), ctx=devices)
    net.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.25, "wd": 1})
    with autograd.record():
        net(nd.array([3]))
        losses = [net(nd.array([0, 2], it)) * nd.array([[0], [1 / len(devices)]], it) for it in devices]
    autograd.backward(losses)
    assert rows(net[1].weight.grad(devices[0])) == [1, 3]
    trainer.step(1)
    assert_array_equal(net[1].weight.data(devices[0]).asnumpy().ravel(), [1, 0.75, 1, 0.5, 1])


def test_the_rows_of_a_products_gradient_are_the_columns_of_its_sparse_side():
    x, weight = nd.array([[0, 1, 0], [0, 0, 2]]).tostype("csr"), nd.ones((3, 2))
    weight.attach_grad(stype="row_sparse")
    with autograd.record():
        y = nd.sparse.dot(x, weight)
    y.backward(nd.array([[0, 0], [1, 1]]))
    assert rows(weight.grad) == [1, 2]
    product = mx.sym.sparse.dot(mx.sym.var("x", stype="csr"), mx.sym.var("w"))
    gradient = nd.zeros((3, 2), stype="row_sparse")
    executor = product.bind(mx.cpu(), {"x": x, "w": weight}, {"w": gradient}, {"x": "null", "w": "write"})
    executor.forward(is_train=True)
    executor.backward(nd.zeros((2, 2)))
    assert rows(gradient) == [1, 2]


def ring():
    """Vertex `v` has edges to the next two of six, numbered from zero."""
    columns = [column for row in range(6) for column in sorted([(row + 1) % 6, (row + 2) % 6])]
    return nd.sparse.csr_matrix((range(12), columns, range(0, 13, 2)), shape=(6, 6), dtype="int64")


def test_an_edge_numbered_zero_is_an_edge():
    assert_array_equal(nd.contrib.edge_id(ring(), nd.array([0, 0, 5]), nd.array([1, 3, 1])).asnumpy(), [0, -1, 11])
    assert nd.contrib.dgl_adjacency(ring()).sum() == 12
    new, old = nd.contrib.dgl_subgraph(ring(), nd.array([0, 1, 3], dtype="int64"), return_mapping=True)
    assert [it.asnumpy().tolist() for it in (new.indices, new.data, old.data)] == [[1, 2], [0, 1], [0, 3]]


def test_a_sample_follows_edges_by_their_weights():
    seeds, weights = nd.array([0], dtype="int64"), nd.array([1, 0, 1, 0, 1, 0])
    listed, edges, _, hops = nd.contrib.dgl_csr_neighbor_non_uniform_sample(
        ring(), weights, seeds, num_hops=2, num_neighbor=1, max_num_vertices=4
    )
    assert [it.asnumpy().tolist() for it in (listed, hops, edges.data)] == [[0, 2, 4, 0, 3], [0, 1, 2, 0], [1, 5]]
    compact = nd.contrib.dgl_graph_compact(edges, listed, graph_sizes=3, return_mapping=False)
    assert (compact.shape, compact.indices.asnumpy().tolist()) == ((3, 3), [1, 2])
    samples = [nd.contrib.dgl_csr_neighbor_uniform_sample(ring(), seeds, num_neighbor=1) for _ in range(40)]
    assert {listed[1].asscalar() for listed, *_ in samples} == {1, 2}


@pytest.mark.parametrize(("stype", "untouched"), [("default", 0), ("row_sparse", 1)])
def test_ftrl_is_lazy_only_for_a_row_sparse_weight(stype, untouched):
    weight = nd.ones((5, 2)).tostype(stype)
    mx.optimizer.get_updater(mx.optimizer.Ftrl())(0, with_zeros([0, 2]), weight)
    assert weight.asnumpy()[4, 0] == untouched
