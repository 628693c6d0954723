"""Random neighbourhoods in a graph that is stored by columns, and the numbering of their nodes."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.host import from_host, owners, stored
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.indexing.take_put import Selection, take
from opsmith.kernels.meta import Array, require_shape
from opsmith.kernels.random.counter_hash import random_word, stream_of, unit_interval
from opsmith.kernels.random.distributions import draw
from opsmith.runtime import Buffer, Context, Meta, infer_meta, kernel, lowering, prange

_IDS = ("int32", "int64")
Sample = tuple[Buffer, Buffer, Buffer | None]


def _require_ids(**vectors: Meta) -> None:
    for name, vector in vectors.items():
        require_integers(vector, name)
        require_shape(name, vector, -1, *[1] * (vector.ndim == 2))


def _require_one_dtype(**vectors: Meta) -> None:
    if len({vector.dtype for vector in vectors.values()}) > 1:
        raise TypeError(f"{' and '.join(vectors)} must have one dtype")


@infer_meta
def SampleNeighborsInferMeta(
    row: Meta, colptr: Meta, x: Meta, eids: Meta | None, return_eids: bool
) -> tuple[Meta, Meta, Meta | None]:
    _require_ids(row=row, colptr=colptr, x=x)
    if return_eids:
        if eids is None:
            raise ValueError("return_eids needs eids")
        _require_ids(eids=eids)
        require_shape("eids", eids, row.shape[0], *eids.shape[1:])
    return Meta([-1], row.dtype), Meta(x.shape[:1], "int32"), Meta([-1], eids.dtype) if eids and return_eids else None


@infer_meta
def WeightedSampleNeighborsInferMeta(
    row: Meta, colptr: Meta, edge_weight: Meta, x: Meta, eids: Meta | None, return_eids: bool
) -> tuple[Meta, Meta, Meta | None]:
    results = SampleNeighborsInferMeta(row, colptr, x, eids, return_eids)
    require_shape("edge_weight", edge_weight, -1, *[1] * (edge_weight.ndim == 2))
    if 0 <= edge_weight.size < row.size:  # it may have more, as in Paddle's own example
        raise ValueError("edge_weight needs a number for each edge")
    if edge_weight.dtype.kind != "float":
        raise TypeError(f"edge_weight must hold floats, not {edge_weight.dtype}")
    return results


def _sample_edges(
    ctx: Context, row: Buffer, colptr: Buffer, weights: Buffer | None, x: Buffer, size: int, counts: Buffer
) -> Selection:
    colptr, nodes = colptr.reshape(colptr.size), ctx.contiguous(x, "int64").reshape(x.size)
    starts = ctx.scratch([x.size + 1], "int64")
    ctx.launch(_count_samples, colptr, nodes, size, row.size, out=(starts, counts))
    total = int(ctx.read(starts[x.size :])[0])
    ticket, edges = draw(ctx, 0, x.size), ctx.scratch([total], "int64")
    if weights is None:
        ctx.launch(_draw_evenly, ticket, colptr, nodes, starts, out=edges, work=16 * total)
    else:
        weights, keys = weights.reshape(weights.size), ctx.scratch([total], "float64")
        ctx.launch(_draw_by_weight, ticket, colptr, weights, nodes, starts, out=(keys, edges), work=64 * total)
    return Selection(edges, (1, row.size, 1), (total,))


@kernel(backend="any", check_bounds=False)
def _count_samples(colptr: Array, nodes: Array, size: int, edges: int, starts: Array, counts: Array) -> None:
    starts[0] = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if not 0 <= node < len(colptr) - 1:
            raise IndexError(f"node {node} is out of range for a colptr of {len(colptr)} entries")
        if not 0 <= colptr[node] <= colptr[node + 1] <= edges:
            raise IndexError(f"colptr must ascend from 0 to at most {edges}, but does not at node {node}")
        degree = colptr[node + 1] - colptr[node]
        counts[i] = degree if size < 0 else min(degree, size)
        starts[i + 1] = starts[i] + counts[i]


@kernel(backend="any", check_bounds=False, check_races=False)
def _draw_evenly(ticket: Array, colptr: Array, nodes: Array, starts: Array, edges: Array) -> None:
    """Floyd's algorithm, whose work does not grow with the degree. A node that keeps all edges keeps their order."""
    for i in prange(len(nodes)):
        stream, first, own = random_word(stream_of(ticket), i), colptr[nodes[i]], edges[starts[i] : starts[i + 1]]
        spare = colptr[nodes[i] + 1] - first - len(own)
        for turn in range(len(own)):
            edge, is_taken = first + int(unit_interval(stream, turn) * (spare + turn + 1)), spare == 0
            for earlier in range(turn if spare else 0):
                is_taken |= own[earlier] == edge
            own[turn] = first + spare + turn if is_taken else edge


@kernel(backend="any", check_bounds=False, check_races=False)
def _draw_by_weight(
    ticket: Array, colptr: Array, weights: Array, nodes: Array, starts: Array, keys: Array, edges: Array
) -> None:
    """Keeps the edges with the largest keys (Efraimidis and Spirakis, 2006)."""
    for i in prange(len(nodes)):
        stream, first = random_word(stream_of(ticket), i), colptr[nodes[i]]
        start, stop = starts[i], starts[i + 1]
        least = start
        for turn in range(colptr[nodes[i] + 1] - first if stop > start else 0):
            weight = weights[first + turn]
            if not weight >= 0:
                raise ValueError(f"edge_weight must not be negative or NaN, but is at edge {first + turn}")
            key = math.log(unit_interval(stream, turn)) / weight if weight > 0 else -math.inf
            if start + turn < stop:
                keys[start + turn], edges[start + turn] = key, first + turn
                least = start + turn if key < keys[least] else least
            elif key > keys[least]:
                keys[least], edges[least] = key, first + turn
                for kept in range(start, stop):
                    least = kept if keys[kept] < keys[least] else least


@lowering(dtypes=_IDS)
def weighted_sample_neighbors(
    ctx: Context,
    row: Buffer,
    colptr: Buffer,
    edge_weight: Buffer | None,
    x: Buffer,
    eids: Buffer | None,
    size: int,
    out: Meta,
    count: Buffer,
    out_eids: Meta | None,
) -> Sample:
    edges = _sample_edges(ctx, row, colptr, edge_weight, x, size, count)
    return take(ctx, row, edges), count, take(ctx, eids, edges) if eids and out_eids else None


@lowering(dtypes=_IDS)
def graph_sample_neighbors(
    ctx: Context,
    row: Buffer,
    colptr: Buffer,
    x: Buffer,
    eids: Buffer | None,
    size: int,
    out: Meta,
    count: Buffer,
    out_eids: Meta | None,
) -> object:
    return weighted_sample_neighbors(ctx, row, colptr, None, x, eids, size, out, count, out_eids)


def _numbered(nodes: Array) -> tuple[Array, Array]:
    """The different nodes in the order in which they first occur, and each node's position among them."""
    different, first, inverse = np.unique(nodes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return different[order], np.argsort(order)[inverse]


@infer_meta
def ReindexGraphInferMeta(x: Meta, neighbors: Meta, count: Meta) -> tuple[Meta, Meta, Meta]:
    _require_ids(x=x, neighbors=neighbors, count=count)
    _require_one_dtype(x=x, neighbors=neighbors)
    return Meta(neighbors.shape[:1], x.dtype), Meta(neighbors.shape[:1], x.dtype), Meta([-1], x.dtype)


def _reindexed(x: Array, neighbors: Array, count: Array) -> tuple[Array, Array, Array]:
    if count.size % x.size if x.size else count.size:
        raise ValueError("count needs a number for each node of x, once for each type of edge")
    nodes, positions = _numbered(np.concatenate([x.ravel(), neighbors.ravel()]))
    if (positions[: x.size] != np.arange(x.size)).any():
        raise ValueError("the nodes of x must be different")
    return positions[x.size :], owners("count", count, neighbors.size) % x.size, nodes


@lowering(dtypes=_IDS)
def reindex_graph(ctx: Context, x: Buffer, neighbors: Buffer, count: Buffer, *out: Meta | Buffer) -> list[Buffer]:
    return from_host(ctx, _reindexed, x, neighbors, count, out=out)


@infer_meta
def KhopSamplerInferMeta(
    row: Meta, colptr: Meta, x: Meta, eids: Meta | None, sample_sizes: tuple[int, ...], return_eids: bool
) -> tuple[Meta | None, ...]:
    nodes, _, out_eids = SampleNeighborsInferMeta(row, colptr, x, eids, return_eids)
    _require_one_dtype(row=row, x=x)
    if not sample_sizes:
        raise ValueError("sample_sizes needs a number for each hop")
    return Meta([-1, 1], row.dtype), Meta([-1, 1], row.dtype), nodes, Meta(x.shape[:1], row.dtype), out_eids


@lowering(dtypes=_IDS)
def graph_khop_sampler(
    ctx: Context, row: Buffer, colptr: Buffer, x: Buffer, eids: Buffer | None, sizes: tuple[int, ...], *out: Meta | None
) -> list[Buffer | None]:
    frontier, positions = _numbered(ctx.read(x).ravel())
    visited, sources, counts, ids = frontier[:0], [], [], []
    for size in sizes:
        count = ctx.scratch(frontier.shape, "int32")
        edges = _sample_edges(ctx, row, colptr, None, ctx.constant(frontier), size, count)
        sources.append(ctx.read(take(ctx, row, edges)))
        counts.append(ctx.read(count))
        if eids and out[-1]:
            ids.append(ctx.read(take(ctx, eids, edges)))
        visited = np.concatenate([visited, frontier])
        frontier = np.setdiff1d(sources[-1], visited)
    nodes, numbers = _numbered(np.concatenate([visited, *sources]))
    targets = np.repeat(np.arange(visited.size), np.concatenate(counts))
    results = numbers[visited.size :, None], targets[:, None], nodes, positions, np.concatenate(ids or [nodes[:0]])
    return [stored(ctx, result, like) if like else None for result, like in zip(results, out, strict=True)]
