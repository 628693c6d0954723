"""Message passing and sampling on graphs."""

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare_function


def segments(d):
    x = d.floats([9, *d.shape(0, 2)]) if d.between(0, 3) else d.ints([9, 2], dtype="int32")
    return call(x, np.sort(d.ints([9], 0, 6, d.pick("int32", "int64"))))


def edges(d):
    """Eight different edges among five nodes: Paddle counts the gradient of a maximum twice for a repeated one."""
    return np.array(np.divmod(d.rng.permutation(25)[:8], 5), d.pick("int32", "int64"))


def reduction(d, name="reduce_op"):
    return d.some(**{name: d.pick("mean", "max", "min")}, out_size=d.pick(0, 7))


def operands(d, rows):
    shapes = d.pick(([], []), ([3], [3]), ([2, 3], []), ([2, 1], [2, 3]), ([3], [2, 3]))
    return (
        d.floats([5, *shapes[0]]),
        d.floats([rows, *shapes[1]], 0.5, 2),
        *edges(d),
        d.pick("add", "sub", "mul", "div"),
    )


def with_edge_features(d):
    (x, y, *rest), options = operands(d, 8), reduction(d)
    if x[0].size < y[0].size:  # with an out_size, Paddle's gradient then writes out of bounds
        options.pop("out_size", None)
    return call(x, y, *rest, **options)


def graph(d):
    """Six nodes, with one to three edges into each, and three of the nodes."""
    colptr, dtype = np.cumsum([0, *d.ints([6], 1, 3)]), d.pick("int32", "int64")
    arrays = d.ints([colptr[-1]], 0, 5), colptr, d.rng.permutation(6)[:3], d.rng.permutation(colptr[-1])
    return [array.astype(dtype) for array in arrays]


def sample(d, weighted=False):
    """Every edge is taken, so that there is one right answer. Paddle aborts on a size of -1."""
    row, colptr, nodes, eids = graph(d)
    weights = [Fixed(d.floats([len(row)], 0.1, 1).astype("float32"))] * weighted
    return call(row, colptr, *weights, nodes, sample_size=d.between(3, 4), eids=eids, return_eids=d.flag())


def one_hop(d):
    row, colptr, nodes, eids = graph(d)
    return call(row, colptr, nodes, [3], eids, d.flag())


def reindexing(d, types=None):
    counts = [d.ints([3], 0, 4, "int32") + np.int32([1, 0, 0]) for _ in range(types or 1)]
    neighbors = [d.ints([count.sum()], 0, 12) for count in counts]
    return call(d.rng.permutation(12)[:3], *((neighbors, counts) if types else (neighbors[0], counts[0])))


FUNCTIONS = {
    **{f"geometric.segment_{name}": segments for name in ("sum", "mean", "max", "min")},
    "incubate.segment_mean": segments,
    "geometric.send_u_recv": lambda d: call(d.floats([5, *d.shape(0, 2)]), *edges(d), **reduction(d)),
    "incubate.graph_send_recv": lambda d: call(d.floats([5, 3]), *edges(d), **reduction(d, "pool_type")),
    "geometric.send_ue_recv": with_edge_features,
    "geometric.send_uv": lambda d: call(*operands(d, 5)),
    "geometric.sample_neighbors": sample,
    "incubate.graph_sample_neighbors": sample,
    "geometric.weighted_sample_neighbors": lambda d: sample(d, weighted=True),
    "incubate.graph_khop_sampler": one_hop,
    "geometric.reindex_graph": reindexing,
    "incubate.graph_reindex": reindexing,
    "geometric.reindex_heter_graph": lambda d: reindexing(d, 2),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_functions(path):
    compare_function(path, FUNCTIONS[path])
