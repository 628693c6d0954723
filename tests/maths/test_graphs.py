"""What the conformance records of `geometric` cannot say: tracing, the samplers' odds, and errors."""

import itertools

import numpy as np
import pytest

import opsmith
from opsmith import geometric, to_tensor
from opsmith.static import InputSpec

DRAWS = 20000


def test_a_traced_layer_takes_its_size_from_a_tensor():
    def layer(x, src, dst):
        size = dst.max() + 1
        nodes = geometric.send_u_recv(x, src, dst, "mean", size)
        nodes = nodes + geometric.send_ue_recv(
            x, geometric.send_uv(x, x, src, src, "mul"), src, dst, "sub", "max", size
        )
        return geometric.segment_sum(nodes[dst], dst)

    traced = opsmith.jit.to_static(layer, input_spec=[InputSpec([-1, 2]), *[InputSpec([-1], "int64")] * 2])
    for src, dst in ([0, 1, 2], [0, 0, 1]), ([2, 1, 1, 0], [1, 1, 4, 4]):
        x = to_tensor([[1.0, 2], [3, 5], [-1, 7]], stop_gradient=False)
        results = [function(x, to_tensor(src), to_tensor(dst)) for function in (layer, traced)]
        assert results[1].shape == [dst[-1] + 1, 2]
        np.testing.assert_allclose(*results)
        np.testing.assert_allclose(*(opsmith.grad(out.sum(), x)[0] for out in results))


def test_edges_that_tie_share_the_gradient():
    x = to_tensor([3.0, 3, 1], stop_gradient=False)
    geometric.segment_max(x, to_tensor([0, 0, 0])).backward()
    assert x.grad.tolist() == [0.5, 0.5, 0]


def pairs(weights):
    """Two of one node's four edges, many times over."""
    graph, nodes = (opsmith.arange(4), to_tensor([0, 4])), opsmith.zeros([DRAWS], "int64")
    if weights is None:
        return geometric.sample_neighbors(*graph, nodes, 2)[0].numpy().reshape(-1, 2)
    return geometric.weighted_sample_neighbors(*graph, to_tensor(weights), nodes, 2)[0].numpy().reshape(-1, 2)


@pytest.mark.parametrize("weights", [None, [1.0, 0.0, 2.0, 5.0]])
def test_samples_follow_the_seed_and_the_odds(weights):
    opsmith.seed(3)
    first, second = pairs(weights), pairs(weights)
    opsmith.seed(3)
    assert np.array_equal(pairs(weights), first) and not np.array_equal(first, second)
    odds = np.divide(weights or [1] * 4, sum(weights or [1] * 4))
    for a, b in itertools.combinations(range(4), 2):
        expected = odds[a] * odds[b] * (1 / (1 - odds[a]) + 1 / (1 - odds[b]))
        assert (np.sort(first) == [a, b]).all(1).mean() == pytest.approx(expected, abs=0.015 * (expected > 0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ids: geometric.segment_sum(ids, ids.flip(0)), ValueError, "must be sorted"),
        (lambda ids: geometric.send_u_recv(ids, ids, ids, out_size=2), IndexError, "out of range"),
        (lambda ids: geometric.send_u_recv(ids, ids, ids, "prod"), ValueError, "reduce_op must be"),
        (lambda ids: geometric.sample_neighbors(ids, ids * 2, ids[:2]), IndexError, "colptr must ascend"),
        (lambda ids: geometric.sample_neighbors(ids, ids, ids[:2], return_eids=True), ValueError, "needs eids"),
        (lambda ids: geometric.weighted_sample_neighbors(ids, ids, ids - 0.5, ids[:1])[0], ValueError, "negative"),
        (lambda ids: geometric.reindex_graph(ids, ids, ids * 2), ValueError, "counts that add up to 3"),
        (lambda ids: geometric.reindex_graph(ids // 2, ids, ids), ValueError, "must be different"),
        (lambda ids: opsmith._C_ops.number_count(ids, 2), IndexError, "out of range"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(opsmith.arange(3)).numpy()
