"""The calls that every rank makes together. Autograd sees none of them."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.distributed.job import require_no_group
from opsmith.runtime.core.mode import casting, in_dynamic_mode, no_grad
from opsmith.runtime.core.mpi import ReduceOp, world
from opsmith.runtime.tensor import Tensor, TensorBase


def all_reduce(tensor: Tensor, op: int = ReduceOp.SUM, group: None = None, sync_op: bool = True) -> None:
    """Overwrite `tensor` with the sum of every rank's, or with what else `op` names."""
    _check_options("all_reduce", group, sync_op)
    with no_grad():
        _C_ops.all_reduce_(tensor, 0, int(op) if isinstance(op, ReduceOp) else op)


def broadcast(tensor: Tensor, src: int, group: None = None, sync_op: bool = True) -> None:
    """Overwrite `tensor` with that of the rank `src`."""
    _check_options("broadcast", group, sync_op)
    with no_grad():
        _C_ops.broadcast_(tensor, 0, src)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: None = None, sync_op: bool = True) -> None:
    """Collect every rank's `tensor`. An empty list is extended, and one with a tensor for each rank is written into."""
    _check_options("all_gather", group, sync_op)
    _check_list("all_gather", "tensor_list", tensor_list, tensor, is_output=True)
    with no_grad(), casting(None):
        _fill(tensor_list, _C_ops.all_gather(tensor.unsqueeze(0), 0, world.size))


def reduce(tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: None = None, sync_op: bool = True) -> None:
    """`all_reduce`, which overwrites `tensor` on the rank `dst` alone."""
    _check_options("reduce", group, sync_op)
    with no_grad():
        _C_ops.reduce_(tensor, 0, dst, op)


def reduce_scatter(
    tensor: Tensor, tensor_list: Sequence[Tensor], op: int = ReduceOp.SUM, group: None = None, sync_op: bool = True
) -> None:
    """On rank i, overwrite `tensor` with the sum of every rank's `tensor_list[i]`, or with what else `op` names."""
    _check_options("reduce_scatter", group, sync_op)
    _check_list("reduce_scatter", "tensor_list", tensor_list, tensor)
    with no_grad(), casting(None):
        _C_ops.assign_out_(_C_ops.reduce_scatter(_C_ops.stack(tensor_list), 0, world.size, op)[0], tensor)


def scatter(
    tensor: Tensor, tensor_list: Sequence[Tensor] | None = None, src: int = 0, group: None = None, sync_op: bool = True
) -> None:
    """On rank i, overwrite `tensor` with the `tensor_list[i]` of the rank `src`. The other ranks need no list."""
    _check_options("scatter", group, sync_op)
    shares = tensor_list if world.rank == src else [tensor] * world.size
    _check_list("scatter", "tensor_list", shares, tensor)
    with no_grad(), casting(None):
        _C_ops.assign_out_(_C_ops.c_scatter(_C_ops.stack(shares or ()), 0, src)[0], tensor)


def alltoall(
    out_tensor_list: list[Tensor], in_tensor_list: Sequence[Tensor], group: None = None, sync_op: bool = True
) -> None:
    """Send `in_tensor_list[i]` to rank i. What arrives goes into `out_tensor_list`, as in `all_gather`."""
    _check_options("alltoall", group, sync_op)
    if not isinstance(in_tensor_list, (list, tuple)) or not in_tensor_list:
        raise TypeError("alltoall: in_tensor_list must be a list with a tensor for each rank")
    _check_list("alltoall", "in_tensor_list", in_tensor_list, in_tensor_list[0])
    _check_list("alltoall", "out_tensor_list", out_tensor_list, in_tensor_list[0], is_output=True)
    with no_grad(), casting(None):
        _fill(out_tensor_list, _C_ops.all_to_all(_C_ops.stack(in_tensor_list)))


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: None = None,
    sync_op: bool = True,
) -> None:
    """`alltoall` on equal shares of the first axis."""
    _check_options("alltoall_single", group, sync_op)
    for sizes in (in_split_sizes, out_split_sizes):
        if sizes and list(sizes) != [len(in_tensor) // world.size] * world.size:
            raise NotImplementedError(f"alltoall_single: the shares must be equal, got the sizes {list(sizes)}")
    with no_grad(), casting(None):
        _C_ops.assign_out_(_C_ops.all_to_all(in_tensor), out_tensor)


def barrier(group: None = None) -> None:
    """Wait until every rank has got here."""
    require_no_group("barrier", group)
    meet("barrier()")


def meet(purpose: str) -> None:
    """Wait for the other ranks, eagerly or in a program, and raise if they have come for something else."""
    if not in_dynamic_mode():
        _C_ops.barrier(_C_ops.full([1], 0, "bool"), 0, purpose)
    elif world.size > 1:
        world.meet(purpose)


def _check_list(caller: str, name: str, tensors: object, like: object, *, is_output: bool = False) -> None:
    """It must have a tensor for each rank, or as an output may be empty."""
    if not isinstance(tensors, list) and (is_output or not isinstance(tensors, tuple)):
        raise TypeError(f"{caller}: {name} must be a list, got {type(tensors).__name__}")
    if not isinstance(like, TensorBase):
        raise TypeError(f"{caller}: tensor must be a Tensor, got {type(like).__name__}")
    fitting = [isinstance(item, TensorBase) and item.meta == like.meta for item in tensors]
    if fitting != [True] * world.size and (fitting or not is_output):
        raise ValueError(f"{caller}: {name} must {'be empty, or ' * is_output}hold {world.size} tensors of {like.meta}")


def _fill(tensors: list[Tensor], stacked: Tensor) -> None:
    if tensors:
        for rank, target in enumerate(tensors):
            _C_ops.assign_out_(stacked[rank], target)
    else:
        tensors += [stacked[rank].clone() for rank in range(world.size)]


def _check_options(caller: str, group: object, sync_op: bool) -> None:
    require_no_group(caller, group)
    if not sync_op:
        raise NotImplementedError(f"{caller}: a collective is over when it returns, so sync_op must be True")
