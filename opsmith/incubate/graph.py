"""The sampler of several hops, and the older spellings of `opsmith.geometric`."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith import geometric
from opsmith.generated import _C_ops
from opsmith.runtime.tensor import Tensor


def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Sample edges into the nodes, then into the new nodes that those come from, once for each of `sample_sizes`.

    Returns the edges' sources and destinations, the nodes found, `input_nodes`, and with `return_eids` the edges' ids.
    The first, second and fourth are positions in the third.
    """
    results = _C_ops.graph_khop_sampler(row, colptr, input_nodes, sorted_eids, sample_sizes, return_eids)
    return geometric.present(results, name)


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: geometric.ReduceOp = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`geometric.send_u_recv`."""
    return geometric.send_u_recv(x, src_index, dst_index, pool_type, out_size, name)


def graph_reindex(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    flag_buffer_hashtable: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`geometric.reindex_graph`."""
    if flag_buffer_hashtable and (value_buffer is None or index_buffer is None):
        raise ValueError("graph_reindex: flag_buffer_hashtable needs value_buffer and index_buffer")
    return geometric.reindex_graph(x, neighbors, count, value_buffer, index_buffer, name)


def graph_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    eids: Tensor | None = None,
    perm_buffer: Tensor | None = None,
    sample_size: int = -1,
    return_eids: bool = False,
    flag_perm_buffer: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`geometric.sample_neighbors`."""
    if flag_perm_buffer and perm_buffer is None:
        raise ValueError("graph_sample_neighbors: flag_perm_buffer needs perm_buffer")
    return geometric.sample_neighbors(row, colptr, input_nodes, sample_size, eids, return_eids, perm_buffer, name)
