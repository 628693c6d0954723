import subprocess
import sys

import pytest

import opsmith
from opsmith import _C_ops, nn, static
from opsmith import distributed as dist
from opsmith.io import DistributedBatchSampler


def test_a_world_of_one():
    x = opsmith.to_tensor([1.0, 2.0], stop_gradient=False)
    dist.all_reduce(x, dist.ReduceOp.AVG)
    dist.broadcast(x, 0)
    dist.all_gather(found := [], x)
    dist.barrier()
    assert (dist.get_rank(), dist.get_world_size(), [item.tolist() for item in found]) == (0, 1, [[1, 2]])


def test_it_needs_no_mpi4py():
    script = """
import sys, opsmith
opsmith.DataParallel(opsmith.nn.ReLU()), opsmith.amp, opsmith.io
assert "mpi4py" not in sys.modules
sys.modules["mpi4py"] = None
opsmith.distributed.init_parallel_env()
assert opsmith.distributed.is_initialized() and opsmith.distributed.get_world_size() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.all_reduce(x, 5), ValueError, "reduce_type must be from 0 to 4"),
        (lambda x: dist.all_reduce(x, dist.ReduceOp.AVG), ValueError, "only floats"),
        (lambda x: dist.all_reduce(x, sync_op=False), NotImplementedError, "sync_op"),
        (lambda x: dist.all_reduce(x, group=1), NotImplementedError, "group must be None"),
        (lambda x: dist.broadcast(x, 1), ValueError, "a rank from 0 to 0"),
        (lambda x: dist.all_gather([x, x], x), ValueError, "must be empty, or hold 1"),
        (lambda x: dist.all_gather(x, x), TypeError, "must be a list"),
        (lambda x: _C_ops.all_gather(x, 0, 2), ValueError, "nranks"),
        (lambda x: _C_ops.all_reduce(x, 1), ValueError, "ring_id"),
        (lambda x: dist.init_parallel_env({}), NotImplementedError, "nccl_config"),
        (lambda x: opsmith.DataParallel(x), TypeError, "must be a Layer"),
        (lambda x: opsmith.DataParallel(nn.ReLU(), "ring"), NotImplementedError, "strategy"),
        (lambda x: opsmith.DataParallel(nn.ReLU(), comm_buffer_size=0), ValueError, "comm_buffer_size"),
        (lambda x: DistributedBatchSampler(x, 1, 2, 2), ValueError, "rank must be below"),
        (lambda x: DistributedBatchSampler(x, 0), ValueError, "batch_size"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(opsmith.to_tensor([1, 2]))


def test_a_static_program_is_refused():
    model = opsmith.DataParallel(nn.Linear(2, 2))
    with static.program_guard(static.Program(), static.Program()):
        with pytest.raises(NotImplementedError, match="use all_reduce"):
            model(static.data("x", [1, 2]))
        with pytest.raises(TypeError, match="eager mode"):
            opsmith.DataParallel(nn.Linear(2, 2))


def test_the_state_is_the_wrapped_layers():
    inner, other = nn.Linear(2, 2), nn.Linear(2, 2)
    model = opsmith.DataParallel(inner)
    assert list(model.state_dict()) == ["weight", "bias"]
    assert list(nn.Sequential(model).state_dict()) == ["0.weight", "0.bias"]
    assert model.set_state_dict(other.state_dict()) == ([], [])
    assert inner.weight.tolist() == other.weight.tolist()


@pytest.mark.parametrize(
    ("size", "drop_last", "expected"),
    [
        (9, False, [[[0, 1, 2], [6, 7]], [[3, 4, 5], [8, 0]]]),
        (9, True, [[[0, 1, 2]], [[3, 4, 5]]]),
        (1, False, [[[0]], [[0]]]),
        (0, False, [[], []]),
    ],
)
def test_the_sampler_shares_out_a_data_set(size, drop_last, expected):
    samplers = [DistributedBatchSampler(range(size), 3, 2, rank, drop_last=drop_last) for rank in range(2)]
    assert list(map(list, samplers)) == expected
    assert list(map(len, samplers)) == list(map(len, expected))


def test_the_epoch_decides_the_order():
    sampler = DistributedBatchSampler(range(20), 20, shuffle=True)
    (first,), (second,) = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == [first] != [second]
    assert sorted(first) == list(range(20))
