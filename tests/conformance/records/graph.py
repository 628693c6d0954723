"""Message passing and sampling on graphs."""

import numpy as np

from tests.conformance.kit import DISTINCT, DTYPE, POSITIVE, N, T, case, given, index, record

COMBINE = {"SUM": np.sum, "MEAN": np.mean, "MAX": np.max, "MIN": np.min}
MESSAGE = {"ADD": np.add, "MUL": np.multiply}
OPTIONS = {"dtypes": ("float32", "float64", "float16"), "sizes": (0, 1, 600)}
# Five nodes, of which node 2 has no edge. The edges into one node have different sources.
ROW, COLPTR = given([3, 1, 4, 2, 0, 4, 1, 3, 0]), given([0, 4, 6, 6, 7, 9])
EIDS = given(np.arange(9) + 10)


def received(messages, nodes, count, how):
    out = np.zeros((count, *messages.shape[1:]), messages.dtype)
    for node in set(nodes.tolist()):
        out[node] = COMBINE[how](messages[nodes == node], 0)
    return out


def messages(xs, ys, message_op):
    shape = (len(xs), *np.broadcast_shapes(xs.shape[1:], ys.shape[1:]))
    return np.array([MESSAGE[message_op](x, y) for x, y in zip(xs, ys, strict=True)], xs.dtype).reshape(shape)


def ascending(rng, shape):
    return np.sort(rng.integers(0, 7, shape))


record(
    "segment_pool",
    lambda x, segment_ids, pooltype: received(x, segment_ids, segment_ids.max(initial=-1) + 1, pooltype),
    case(T(N, 3), T(N, domain=ascending, dtype="int64"), "MEAN"),
    *(case(T(9, 2, 2, domain=DISTINCT), T(9, domain=ascending, dtype="int32"), how) for how in ("SUM", "MAX", "MIN")),
    second_order=False,
    **OPTIONS,
)
record(
    "send_u_recv",
    lambda x, src_index, dst_index, reduce_op, out_size: received(
        x[src_index], dst_index, out_size[0] or len(x), reduce_op
    ),
    case(T(4, N), index(7, below=4), index(7, below=4)),
    case(T(4), index(N, below=4), index(N, below=6), "MEAN", [6]),
    # An edge occurs twice, and so ties with itself.
    case(T(3, 2, domain=DISTINCT), np.array([0, 1, 2, 2]), np.array([0, 0, 1, 1]), "MAX", [2]),
    case(T(4, 2, domain=DISTINCT), index(7, below=4), index(7, below=4), "MIN"),
    second_order=False,
    **{**OPTIONS, "dtypes": (*OPTIONS["dtypes"], "int64")},
)
record(
    "send_ue_recv",
    lambda x, y, src_index, dst_index, message_op, reduce_op, out_size: received(
        messages(x[src_index], y, message_op), dst_index, out_size[0] or len(x), reduce_op
    ),
    case(T(4, 2, 1), T(N, 3), index(N, below=4), index(N, below=4), "MUL", "MEAN"),
    case(T(4, 3), T(6), index(6, below=4), index(6, below=5), "ADD", "MAX", [5]).only("float32", "float64"),
    second_order=False,
    **OPTIONS,
)
record(
    "send_uv",
    lambda x, y, src_index, dst_index, message_op: messages(x[src_index], y[dst_index], message_op),
    case(T(4, 2, 1), T(5, 3), index(N, below=4), index(N, below=5), "MUL"),
    case(T(4, 3), T(4, 3), index(6, below=4), index(6, below=4)),
    **OPTIONS,
)


def is_sample(out, row, colptr, nodes, size):
    neighbors, counts, eids = out
    for node, found in zip(nodes, np.split(neighbors, np.cumsum(counts))[:-1], strict=True):
        every = row[colptr[node] : colptr[node + 1]]
        assert len(found) == len(set(found) & set(every)) == (len(every) if size < 0 else min(size, len(every)))
    assert counts.sum() == len(neighbors)
    assert eids is None or (row[eids - 10] == neighbors).all()


def is_neighbourhood(out, row, colptr, x, sample_sizes):
    sources, targets, nodes, positions, eids = out
    assert (nodes[positions] == x).all() and len(set(nodes)) == len(nodes)
    assert (row[eids - 10] == nodes[sources[:, 0]]).all() and len(set(eids)) == len(eids)
    assert (np.searchsorted(colptr, eids - 10, "right") - 1 == nodes[targets[:, 0]]).all()
    seen, frontier = set(), set(x)
    for size in sample_sizes:
        found = {node: nodes[sources[nodes[targets] == node]] for node in frontier}
        assert all(len(found[node]) == min(size, colptr[node + 1] - colptr[node]) for node in frontier)
        seen |= frontier
        frontier = {source for node in frontier for source in found[node]} - seen
    assert set(nodes) == seen | frontier and set(nodes[targets[:, 0]]) <= seen


def reindexed(x, neighbors, count):
    nodes = list(dict.fromkeys([*x, *neighbors]))
    targets = [at % len(x) for at, repeats in enumerate(count) for _ in range(repeats)]
    return np.array([nodes.index(node) for node in neighbors]), np.array(targets), np.array(nodes)


NODES = index(N, below=5, dtype=DTYPE)
record(
    "graph_sample_neighbors",
    None,
    case(ROW, COLPTR, NODES, EIDS, None, 2, True, False),
    case(ROW, COLPTR, NODES, None, None, -1, False, False),
    check=lambda out, row, colptr, x, sample_size: is_sample(out, row, colptr, x, sample_size),
    sizes=(0, 40),
)
record(
    "weighted_sample_neighbors",
    None,
    case(ROW, COLPTR, T(9, domain=POSITIVE, dtype="float32"), NODES, EIDS, 2, True),
    check=lambda out, row, colptr, input_nodes, sample_size: is_sample(out, row, colptr, input_nodes, sample_size),
    dtypes=("int64",),
    sizes=(0, 40),
)
record(
    "graph_khop_sampler", None, case(ROW, COLPTR, NODES, EIDS, [2, 1, 3], True), check=is_neighbourhood, sizes=(0, 1)
)
record(
    "reindex_graph",
    reindexed,
    case(given([7, 2, 5]), given([8, 2, 9, 8, 0, 7]), np.array([2, 0, 1, 1, 2, 0], "int32"), None, None),
)
