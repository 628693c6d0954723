"""What test_two_ranks.py runs under mpiexec. A launch takes seconds, so one launch makes every check."""

import copy
import gc
import os
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import _C_ops, nn, static
from opsmith import distributed as dist
from opsmith.distributed import ReduceOp
from opsmith.runtime.core.mpi import world
from opsmith.runtime.dtypes import ALL_DTYPES

RANK = dist.get_rank()
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(24, 4)).astype("float32"), RANDOM.normal(size=(24, 2)).astype("float32")


def own(*values, dtype="float32"):
    return opsmith.to_tensor(np.array(values[RANK], opsmith.runtime.dtypes.as_dtype(dtype).numpy))


def network(seed):
    opsmith.seed(seed)
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))


def loss_of(model, x, y):
    return nn.functional.mse_loss(model(x), y)


def batches(**options):
    sampler = opsmith.io.DistributedBatchSampler(X, shuffle=True, **options)
    data = opsmith.io.TensorDataset([opsmith.to_tensor(X), opsmith.to_tensor(Y)])
    return list(opsmith.io.DataLoader(data, batch_sampler=sampler))


def assert_same_on_both(tensors):
    for tensor in tensors:
        dist.all_gather(both := [], tensor)
        assert_array_equal(*(x.numpy() for x in both))


def check_the_start():
    cores = opsmith.get_num_threads()
    assert (dist.get_world_size(), dist.is_initialized()) == (2, False)
    with pytest.raises(RuntimeError, match="before init_parallel_env"):
        dist.all_reduce(own(1, 2))
    with pytest.raises(RuntimeError, match="before init_parallel_env"):
        opsmith.DataParallel(nn.ReLU())
    assert (dist.ParallelEnv().rank, dist.ParallelEnv().local_rank, dist.ParallelEnv().nranks) == (RANK, RANK, 2)
    assert "mpi4py" not in sys.modules
    dist.init_parallel_env()
    dist.init_parallel_env()
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (RANK, 2, True)
    assert opsmith.get_num_threads() == max(1, cores // 2)
    dist.barrier()


def check_every_dtype():
    values = [0, 3, 2, 0], [0, 1, 5, 4]
    references = {ReduceOp.SUM: np.add, ReduceOp.MAX: np.maximum, ReduceOp.MIN: np.minimum, ReduceOp.PROD: np.multiply}
    for dtype in ALL_DTYPES:
        both = np.array(values, own(*values, dtype=dtype).dtype.numpy)
        for op, reference in references.items():
            dist.all_reduce(x := own(*values, dtype=dtype), op)
            assert x.tolist() == reference(*both).tolist(), (dtype, op)
        dist.broadcast(x := own(*values, dtype=dtype), 1)
        assert x.tolist() == both[1].tolist()
        assert _C_ops.all_gather(own(*values, dtype=dtype)).tolist() == both.ravel().tolist()
    dist.all_reduce(x := own(60000, 60000, dtype="float16"), ReduceOp.AVG)
    assert x.item() == 60000
    dist.all_reduce(x := own([np.nan, 1], [1, np.nan]), ReduceOp.MAX)
    assert np.isnan(x.numpy()).all()


def check_layouts():
    x = own([[1, 2], [3, 4]], [[10, 20], [30, 40]])
    assert _C_ops.all_reduce(x.T).tolist() == [[11, 33], [22, 44]]
    dist.all_reduce(x[:, 1])
    assert x.tolist() == [[[1, 22], [3, 44]], [[10, 22], [30, 44]]][RANK]
    empty = own([], [])
    assert _C_ops.all_reduce(empty).shape == _C_ops.broadcast(empty).shape == _C_ops.all_gather(empty).shape == [0]
    dist.all_gather(found := [], own(5, 6))
    assert [x.tolist() for x in found] == [5, 6]
    first = found[0]
    dist.all_gather(found, own(7, 8))
    assert [x.tolist() for x in found] == [7, 8] and found[0] is first


def check_programs():
    def exchange(x):
        _C_ops.all_reduce(x)  # nothing uses it
        twice = _C_ops.all_reduce(x) + _C_ops.all_reduce(x)
        constant = _C_ops.all_reduce(opsmith.full([1], RANK + 1.0))
        y = x * 1
        dist.broadcast(y, 1)
        dist.all_reduce(y)
        dist.all_gather(parts := [], x)
        return twice, constant, y, parts[1] - parts[0]

    with static.program_guard(program := static.Program()):
        fetches = exchange(static.data("x", [-1]))
    traced, executor = opsmith.jit.to_static(exchange), static.Executor()
    # Rank 0 stays eager, so a call that a pass dropped, merged or moved would put the two out of step.
    for run in (traced, traced, lambda x: executor.run(program, {"x": x}, fetches)):
        results = (run if RANK else exchange)(own([1, 2], [10, 20]))
        assert [x.tolist() for x in results] == [[22, 44], [3], [20, 40], [9, 18]]

    with static.program_guard(program := static.Program()):
        y = static.data("x", [1]) * 1
        for _ in range(600):
            dist.all_reduce(y, ReduceOp.MAX)
        dist.barrier()
    assert executor.run(program, {"x": own([1], [2])}, [y])[0].tolist() == [2]


def trained(model, data, wrap=lambda step: step):
    optimizer = opsmith.optimizer.Momentum(0.1, parameters=model.parameters())

    def step(x, y):
        loss_of(model, x, y).backward()
        optimizer.step()
        optimizer.clear_grad()

    run = wrap(step)
    for x, y in data:
        run(x, y)
    return model.parameters()


def check_training_against_one_process():
    expected = trained(network(0), batches(batch_size=6, num_replicas=1, rank=0))
    halves, to_static = batches(batch_size=3), opsmith.jit.to_static
    for found in (
        trained(opsmith.DataParallel(network(RANK)), halves),
        trained(opsmith.DataParallel(network(RANK), None, 80 / 2**20, 1e-9), halves),
        trained(copy.deepcopy(opsmith.DataParallel(network(RANK))), halves),
        trained(opsmith.DataParallel(network(RANK)), halves, to_static),
        trained(opsmith.DataParallel(to_static(network(RANK))), halves),
        trained(to_static(opsmith.DataParallel(network(RANK))), halves),
    ):
        assert_same_on_both(found)
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


def check_buckets():
    (x, y), *_ = batches(batch_size=3)
    for limits, expected in (((25, 1), [58]), ((96 / 2**20, 1e-9), [32, 24, 2])):
        model, sizes = opsmith.DataParallel(network(0), None, *limits), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(world, "all_reduce", lambda array, out, how, sizes=sizes: sizes.append(array.size))
            loss_of(model, x, y).backward()
        assert sizes == expected


def check_no_sync():
    (x, y), (z, w), *_ = batches(batch_size=3)
    alone, model = network(0), opsmith.DataParallel(network(0))
    for pair in batches(batch_size=6, num_replicas=1, rank=0)[:2]:
        loss_of(alone, *pair).backward()

    def one(x, y):
        loss_of(model, x, y).backward()

    def accumulate(one):
        with model.no_sync():
            one(x, y)
        first = model.parameters()[0].grad * 1
        one(z, w)
        return first

    traced, whole = opsmith.jit.to_static(one), opsmith.jit.to_static(lambda: accumulate(one))
    for run in (lambda: accumulate(one), lambda: accumulate(traced), whole) * 2:
        model.clear_gradients(False)
        dist.all_gather(both := [], run())
        assert not np.allclose(*(x.numpy() for x in both))
        for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
            assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-6)
    model.clear_gradients(False)
    traced(x, y)  # its trace for no gradients was made under no_sync
    assert_same_on_both(parameter.grad for parameter in model.parameters())


class Branches(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList([self.create_parameter([2]) for _ in range(3)])
        self.register_buffer("count", own(7, 8))

    def forward(self):
        return self.weights[RANK].sum()


def check_unused_parameters():
    model = opsmith.DataParallel(Branches(), find_unused_parameters=True)
    assert model.state_dict()["count"].item() == 7
    model().backward()
    assert [None if p.grad is None else p.grad.tolist() for p in model.parameters()] == [[0.5, 0.5], [0.5, 0.5], None]
    with pytest.raises(RuntimeError, match="got no gradient; pass find_unused_parameters"):
        opsmith.DataParallel(Branches())().backward()


def gradients_of(model):
    return [None if p.grad is None else p.grad.tolist() for p in model.parameters()]


class Weights(nn.Layer):
    """Each weight that is used gets the gradient 1 on rank 0, and 2 on rank 1."""

    def __init__(self, *names):
        super().__init__()
        for name in names:
            self.grow(name)

    def grow(self, name):
        setattr(self, name, self.create_parameter([], default_initializer=nn.initializer.Constant(RANK + 3.0)))

    def forward(self):
        return sum(parameter.astype("float32") for parameter in self.parameters()) * (RANK + 1.0)


def check_changes_after_wrapping():
    def add_a_layer(net):
        net.child = Weights("c")

    def replace_all(net):
        net.grow("a")
        net.grow("b")

    def unfreeze(net):
        net.b.stop_gradient = False

    def tie(net):
        net.b = net.a

    changes = [
        (lambda net: net.grow("c"), [1.5, None, 1.5]),
        (add_a_layer, [1.5, None, 1.5]),
        (replace_all, [1.5, 1.5]),
        (unfreeze, [1.5, 1.5]),
        (tie, [1.5]),
        (lambda net: delattr(net, "b"), [1.5]),
        (lambda net: net.to(dtype="float64"), [1.5, None]),
    ]
    for change, expected in changes:
        for traced, dropped in ((False, False), (False, True), (True, False), (True, True)):
            net = Weights("a", "b")
            net.b.stop_gradient = True
            model = opsmith.DataParallel(net)
            model = net if dropped else model

            def step(model=model):
                loss = model()
                loss.backward()
                return loss

            run = opsmith.jit.to_static(step) if traced else step
            run()
            net.clear_gradients(False)
            change(net)
            if dropped and change is replace_all:
                gc.collect()
            loss = run()
            assert gradients_of(net) == expected, (change, traced, dropped)
            assert {parameter.item() for parameter in net.parameters()} == {3}
            assert dropped or loss.item() == 3 * len(expected) * (RANK + 1)


def check_a_trace_from_before():
    net, other = Weights("a"), Weights("b")
    step = opsmith.jit.to_static(lambda: (net() + other()).backward())

    def gradients():
        net.clear_gradients(False)
        other.clear_gradients(False)
        step()
        return net.a.grad.item(), other.b.grad.item()

    assert gradients() == (RANK + 1, RANK + 1)
    opsmith.DataParallel(net)
    assert gradients() == (1.5, RANK + 1)
    wrapper = opsmith.DataParallel(nn.Sequential())
    assert gradients() == (1.5, RANK + 1)
    wrapper._layers.append(other)
    assert gradients() == (1.5, 1.5)


def check_copies():
    net = Weights("a")
    model = opsmith.DataParallel(net)
    if RANK == 0:
        copy.deepcopy(model)()
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin().backward()
        assert gradients_of(twin) == [1.5]
        with twin.no_sync():
            twin().backward()
        assert gradients_of(twin) == [2.5 + RANK]
        twin().backward()
    (teacher := copy.deepcopy(net))().backward()
    assert gradients_of(teacher) == [RANK + 1]


def check_several_wrappers():
    first, second = Weights("a", "b"), Weights("a", "b")
    second.a = first.a
    one, two = opsmith.DataParallel(first), opsmith.DataParallel(second)
    for used in (one, two):
        used().backward()
        assert gradients_of(used) == [1.5, 1.5]
        used.clear_gradients(False)

    one, two = opsmith.DataParallel(Weights("a")), opsmith.DataParallel(Weights("a"))
    with one.no_sync(), two.no_sync():
        (one() + two()).backward()
    two().backward()
    assert gradients_of(one) + gradients_of(two) == [1.5, 3]
    for wrap in (lambda step: step, opsmith.jit.to_static):
        with pytest.raises(RuntimeError, match=r"out of step.*the gradients of DataParallel"):
            wrap(lambda: (one, two)[RANK]().backward())()


def check_freezing():
    model = opsmith.DataParallel(net := Weights("a", "b"))
    loss = model()
    net.a.stop_gradient = True
    loss.backward()
    assert gradients_of(net) == [1.5, 1.5]
    net.a.stop_gradient, net.b.stop_gradient = RANK == 0, RANK == 1
    with pytest.raises(RuntimeError, match=r"out of step.*1 trainable parameters"):
        model().backward()


def check_a_rank_that_uses_no_parameter():
    class Skipped(Weights):
        def forward(self, x):
            return x if RANK else x * self.a

    model = opsmith.DataParallel(Skipped("a"), find_unused_parameters=True)
    model(opsmith.to_tensor(4.0, stop_gradient=False)).backward()
    assert gradients_of(model) == [2]


def check_branches_in_a_traced_step():
    class Gated(Weights):
        def forward(self, x):
            return x * self.a if x > 0 else x * self.b

    for wrap in (lambda step: step, opsmith.jit.to_static):
        model = opsmith.DataParallel(Gated("a", "b", "c"), find_unused_parameters=True)
        optimizer = opsmith.optimizer.SGD(1.0, parameters=model.parameters(), weight_decay=1.0)

        def step(x, model=model, optimizer=optimizer):
            model(x).backward()
            optimizer.step()

        run = wrap(step)
        for x, gradients, values in (
            (own(2, 4), [3, None, None], [-3, 3, 3]),
            (own(2, -4), [1, -2, None], [-1, 2, 3]),
        ):
            run(x)
            assert gradients_of(model) == gradients
            assert [parameter.item() for parameter in model.parameters()] == values
            model.clear_gradients(False)
        strict = opsmith.DataParallel(Gated("a", "b"))
        with pytest.raises((RuntimeError, ValueError), match="'b' got no gradient"):
            wrap(lambda x, strict=strict: strict(x).backward())(own(2, 4))

    model = opsmith.DataParallel(Branches(), find_unused_parameters=True)
    opsmith.jit.to_static(lambda: model().backward())()
    assert gradients_of(model) == [[0.5, 0.5], [0.5, 0.5], None]


def check_pieces():
    class Measuring:
        def __init__(self, comm):
            self.comm, self.largest = comm, 0

        def __getattr__(self, name):
            def call(*arguments):
                self.largest = max(self.largest, *(getattr(x, "nbytes", 0) for x in arguments))
                return getattr(self.comm, name)(*arguments)

            return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("opsmith.runtime.core.mpi.PIECE_BYTES", 20)
        patch.setattr(world, "_comm", comm := Measuring(world._comm))
        both = np.array([range(23), range(23, 0, -1)])
        references = {ReduceOp.SUM: both.sum(0), ReduceOp.MAX: both.max(0), ReduceOp.AVG: both.mean(0)}
        for dtype in ("bfloat16", "float64"):
            for op, expected in references.items():
                dist.all_reduce(x := own(*both, dtype=dtype), op)
                assert x.tolist() == expected.tolist(), (dtype, op)
            dist.broadcast(x := own(*both, dtype=dtype), 1)
            assert x.tolist() == both[1].tolist()
            assert _C_ops.all_gather(own(*both, dtype=dtype)).tolist() == both.ravel().tolist()
    assert comm.largest == 20


def check_a_failure_inside_a_handler():
    def fail(evidence):
        raise KeyError

    try:
        fail("kept")
    except KeyError as outer:
        with pytest.raises(RuntimeError, match="out of step"):
            dist.all_reduce(own([1], [1, 2]))
        assert outer.__traceback__.tb_next.tb_frame.f_locals == {"evidence": "kept"}


def check_overflow():
    for wrapped, traced in ((False, False), (True, False), (False, True), (True, True)):
        model = opsmith.DataParallel(network(0)) if wrapped else network(0)
        optimizer = opsmith.optimizer.Momentum(0.1, parameters=model.parameters())
        scaler = opsmith.amp.GradScaler(init_loss_scaling=8.0)

        def step(x, y, model=model, optimizer=optimizer, scaler=scaler):
            scaler.scale(loss_of(model, x, y)).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()

        run, (x, y) = opsmith.jit.to_static(step) if traced else step, batches(batch_size=3)[0]
        for overflows in (False, False, True, False):
            before = model.parameters()[0].numpy()
            run(x, y * (np.inf if overflows and RANK else 1.0))
            assert scaler.step_was_skipped() == np.array_equal(before, model.parameters()[0].numpy()) == overflows
        assert scaler.get_loss_scaling() == 4


def check_sync_batch_norm():
    """Together the ranks give what one process gives for the whole batch, however that is shared out."""
    whole, mixture = X.reshape(8, 4, 3) * 3 + 50, RANDOM.normal(size=(8, 4, 3)).astype("float32")

    def observe(layer, rows):
        layer.weight.set_value(X[0])
        x = opsmith.to_tensor(whole[rows], stop_gradient=False)
        out = layer(x)
        (out * opsmith.to_tensor(mixture[rows])).sum().backward()
        return out, x.grad, layer.weight.grad, layer.bias.grad, layer._mean, layer._variance

    expected = [x.numpy() for x in observe(nn.BatchNorm1D(4), slice(None))]
    for cut, is_traced in ((4, False), (1, False), (0, False), (3, True)):
        rows, layer = slice(cut, None) if RANK else slice(cut), nn.SyncBatchNorm(4)
        seen = observe(opsmith.jit.to_static(layer) if is_traced else layer, rows)
        for grad in seen[2:4]:
            dist.all_reduce(grad)
        for actual, wanted in zip(seen, [expected[0][rows], expected[1][rows], *expected[2:]], strict=True):
            assert_allclose(actual.numpy(), wanted, rtol=1e-4, atol=1e-5)
    layer = nn.SyncBatchNorm(4)
    layer(opsmith.zeros([0, 4]))
    assert_array_equal([layer._mean.numpy(), layer._variance.numpy()], [[0] * 4, [1] * 4])


def check_mismatches():
    with pytest.raises(RuntimeError, match=rf"out of step.*rank {1 - RANK} is at all_reduce\(float32\[{2 - RANK}\]"):
        dist.all_reduce(own([1], [1, 2]))
    with pytest.raises(RuntimeError, match="out of step"):
        dist.broadcast(own(1, 2), RANK)
    with pytest.raises(RuntimeError, match="out of step"):
        opsmith.DataParallel(nn.Linear(4, 2 + RANK))
    dist.barrier()


def check_collectives_on_shares():
    def mine(*values):
        return [opsmith.to_tensor([value + 10.0 * RANK]) for value in values]

    (x,) = mine(1)
    dist.reduce(x, 1, ReduceOp.SUM)
    assert x.item() == [1, 12][RANK]
    dist.reduce_scatter(x, mine(1, 2), ReduceOp.AVG)
    assert x.item() == [6, 7][RANK]
    dist.scatter(x, mine(1, 2) if RANK else None, src=1)
    assert x.item() == [11, 12][RANK]
    dist.alltoall(received := [], mine(1, 2))
    assert [item.item() for item in received] == [[1, 11], [2, 12]][RANK]
    both = opsmith.concat(mine(1, 2))
    assert _C_ops.partial_allgather(both, 2, RANK).tolist() == [1, 12]
    assert _C_ops.c_allreduce_sum(both, 0, True, True).tolist() == [12, 14]
    dist.alltoall_single(both, both)
    assert both.tolist() == [[1, 11], [2, 12]][RANK]
    with pytest.raises(ValueError, match="divides among 2 ranks"):
        _C_ops.all_to_all(x)


def check_a_model_split_over_the_ranks():
    x, weight = opsmith.to_tensor(X[:3], stop_gradient=False), opsmith.to_tensor(X[4:8])
    own_columns = _C_ops.c_identity(x, 0, True, True) @ weight[:, 2 * RANK : 2 * RANK + 2]
    hidden = _C_ops.c_concat(own_columns, RANK, 2, 0, True, True).tanh()
    out = _C_ops.mp_allreduce_sum(_C_ops.c_split(hidden, RANK, 2) @ weight[2 * RANK : 2 * RANK + 2])
    whole = (x @ weight).tanh() @ weight
    assert_allclose(out.numpy(), whole.numpy(), atol=1e-5)
    assert_allclose(*(opsmith.grad(y.square().sum(), x)[0].numpy() for y in (out, whole)), atol=1e-4)


def check_sparse_gradients():
    for traced, unused in ((False, False), (True, False), (False, True)):
        model = opsmith.DataParallel(nn.LayerList([nn.Embedding(6, 1, sparse=True)]), find_unused_parameters=unused)
        (table,) = model._layers
        anchor = model._layers.add_parameter("anchor", opsmith.create_parameter([1], "float32"))

        def backward(ids, skips=unused and RANK, table=table, anchor=anchor):
            (anchor.sum() + (0 if skips else table(ids).sum())).backward()

        (opsmith.jit.to_static(backward) if traced else backward)(own([1, 4, 1], [4], dtype="int64"))
        merged = _C_ops.merge_selected_rows(table.weight.grad)
        assert (merged.rows(), merged.numpy().ravel().tolist()) == ([1, 4], [1, 0.5 if unused else 1])


def check_forked_workers():
    class Talkative(opsmith.io.Dataset):
        def __len__(self):
            return 1

        def __getitem__(self, index):
            dist.barrier()

    assert len(list(opsmith.io.DataLoader(list(X), batch_size=8, num_workers=1))) == 3
    with pytest.raises(RuntimeError, match="in a forked process"):
        list(opsmith.io.DataLoader(Talkative(), num_workers=1))
    dist.barrier()


CHECKS = [name for name in dict(globals()) if name.startswith("check_")]

if __name__ == "__main__":
    for name in CHECKS:
        globals()[name]()
        os.write(1, f"{name} passed on rank {RANK}\n".encode())
