"""The calls that every rank makes together. Autograd sees none of them."""

from __future__ import annotations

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
    if not isinstance(tensor_list, list):
        raise TypeError(f"all_gather: tensor_list must be a list, got {type(tensor_list).__name__}")
    if not isinstance(tensor, TensorBase):
        raise TypeError(f"all_gather: tensor must be a Tensor, got {type(tensor).__name__}")
    fitting = [isinstance(item, TensorBase) and item.meta == tensor.meta for item in tensor_list]
    if fitting not in ([], [True] * world.size):
        raise ValueError(f"all_gather: tensor_list must be empty, or hold {world.size} tensors of {tensor.meta}")
    with no_grad(), casting(None):
        stacked = _C_ops.all_gather(tensor.unsqueeze(0), 0, world.size)
        if tensor_list:
            for rank, target in enumerate(tensor_list):
                _C_ops.assign_out_(stacked[rank], target)
        else:
            tensor_list += [stacked[rank].clone() for rank in range(world.size)]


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


def _check_options(caller: str, group: object, sync_op: bool) -> None:
    require_no_group(caller, group)
    if not sync_op:
        raise NotImplementedError(f"{caller}: a collective is over when it returns, so sync_op must be True")
