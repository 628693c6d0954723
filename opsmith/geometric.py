"""Message passing and sampling on graphs.

Edge `e` runs from the node `src_index[e]` to `dst_index[e]`. In the samplers, the edges into node `i` come from the
nodes `row[colptr[i] : colptr[i + 1]]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = [
    "reindex_graph",
    "reindex_heter_graph",
    "sample_neighbors",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
    "weighted_sample_neighbors",
]

ReduceOp: TypeAlias = Literal["sum", "mean", "max", "min"]
MessageOp: TypeAlias = Literal["add", "sub", "mul", "div"]


def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row `i` is the sum of the rows whose id is `i`, or zeros if there are none. The ids must be sorted."""
    return named(_C_ops.segment_pool(data, segment_ids, "SUM"), name)


def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum`, with means."""
    return named(_C_ops.segment_pool(data, segment_ids, "MEAN"), name)


def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum`, with maxima."""
    return named(_C_ops.segment_pool(data, segment_ids, "MAX"), name)


def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """`segment_sum`, with minima."""
    return named(_C_ops.segment_pool(data, segment_ids, "MIN"), name)


def _reduction(reduce_op: ReduceOp, out_size: int | Tensor | None) -> tuple[str, Tensor | list[int]]:
    if reduce_op not in ("sum", "mean", "max", "min"):
        raise ValueError(f"reduce_op must be 'sum', 'mean', 'max' or 'min', not {reduce_op!r}")
    return reduce_op.upper(), out_size.reshape([1]) if isinstance(out_size, TensorBase) else [out_size or 0]


def _operands(x: Tensor, y: Tensor, message_op: MessageOp) -> tuple[Tensor, Tensor, str]:
    """The same message as a sum or a product. A vector counts as a column."""
    if message_op not in ("add", "sub", "mul", "div"):
        raise ValueError(f"message_op must be 'add', 'sub', 'mul' or 'div', not {message_op!r}")
    x, y = (item.unsqueeze(1) if item.ndim == 1 else item for item in (x, y))
    if message_op in ("add", "sub"):
        return x, y if message_op == "add" else -y, "ADD"
    return x, y if message_op == "mul" else 1.0 / (y + 1e-12), "MUL"


def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: ReduceOp = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each edge carries its source's row of `x` to its destination, which combines what it receives.

    A node that receives nothing gets zeros. There are `out_size` nodes if that is positive, or else as many as in `x`.
    """
    return named(_C_ops.send_u_recv(x, src_index, dst_index, *_reduction(reduce_op, out_size)), name)


def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: MessageOp = "add",
    reduce_op: ReduceOp = "sum",
    out_size: int | Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`send_u_recv`, where each edge combines what it carries with its own row of `y`. "div" adds 1e-12 to `y`."""
    x, y, message = _operands(x, y, message_op)
    return named(_C_ops.send_ue_recv(x, y, src_index, dst_index, message, *_reduction(reduce_op, out_size)), name)


def send_uv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: MessageOp = "add", name: str | None = None
) -> Tensor:
    """For each edge, its source's row of `x` combined with its destination's row of `y`. "div" adds 1e-12 to `y`."""
    x, y, message = _operands(x, y, message_op)
    return named(_C_ops.send_uv(x, y, src_index, dst_index, message), name)


def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Number the nodes of a sample from 0, with `x` first. The buffers are not needed.

    Returns each edge's source and destination by those numbers, and the nodes in their order.
    """
    return named(_C_ops.reindex_graph(x, neighbors, count, value_buffer, index_buffer), name)


def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`reindex_graph`, with a sample for each type of edge."""
    return reindex_graph(x, _C_ops.concat(neighbors, 0), _C_ops.concat(count, 0), value_buffer, index_buffer, name)


def present(results: Sequence[Tensor | None], name: str | None) -> tuple[Tensor, ...]:
    return named(tuple(result for result in results if result is not None), name)


def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Draw up to `sample_size` different edges into each node, or take all if that is -1. `perm_buffer` is not needed.

    Returns their sources, how many each node has, and with `return_eids` their `eids`.
    """
    options = sample_size, return_eids, perm_buffer is not None
    return present(_C_ops.graph_sample_neighbors(row, colptr, input_nodes, eids, perm_buffer, *options), name)


def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`sample_neighbors`, where each draw takes one of the remaining edges in proportion to its weight."""
    graph = row, colptr, edge_weight
    return present(_C_ops.weighted_sample_neighbors(*graph, input_nodes, eids, sample_size, return_eids), name)
