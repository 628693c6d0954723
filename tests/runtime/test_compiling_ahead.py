"""Other processes compile the kernels that a plan lacks, and those of the calls that are likely to follow."""

import os
import sys
import threading
import time

import numpy as np
import pytest

import opsmith
from opsmith import nn
from opsmith.autograd import PyLayer, saved_tensors_hooks
from opsmith.runtime import dtypes, elementwise
from opsmith.runtime.backend import get_backend
from opsmith.runtime.compiler import cache
from opsmith.runtime.cpu import compile_queue, foresight, loops, native, native_helpers, runner, strided_copy
from opsmith.runtime.eager.foresight import foresee_gradients
from opsmith.runtime.ops.definition import _forget_plans

COPY = native.Recipe(strided_copy._request, (dtypes.int8, dtypes.float64))


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compile_queue, "_IDLE_SECONDS", 0.2)
    return compile_queue.CompileQueue()


def work_off(queue, *recipes):
    """The keys of the recipes, once the worker has ended."""
    requests = [recipe.make(*recipe.arguments) for recipe in recipes]
    for recipe, request in zip(recipes, requests, strict=True):
        queue.add(recipe, request)
    before = set(threading.enumerate())
    queue.start_workers(1)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    return [request.key for request in requests]


def test_a_worker_finds_the_same_keys_and_stores_nothing(queue):
    for key in work_off(queue, native.Recipe(native_helpers._request, (runner.work, True)), COPY):
        assert queue.take(key)[key].code
    assert cache.entries() == []


def test_what_a_worker_makes_with_other_settings_is_not_used(queue, monkeypatch):
    native.cache_key(())
    monkeypatch.setenv("NUMBA_OPT", "1")
    (key,) = work_off(queue, COPY)
    assert key not in queue.take(key)


@pytest.mark.parametrize("program", ["false", "/no/such/python"])
def test_a_worker_that_cannot_start_leaves_the_job_to_the_program(queue, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    (key,) = work_off(queue, COPY)
    assert queue.take(key) == {}


@elementwise
def own_body(x):
    return x * 3


def test_a_users_kernel_is_never_sent(queue):
    lane = loops.Operand("lane", dtypes.float32)
    (key,) = work_off(queue, native.Recipe(loops._request, (own_body, (lane,), (lane,), dtypes.float32, ())))
    assert queue.take(key) == {}


FIRST_RUN = """
import os, threading
import opsmith
from opsmith.runtime.cpu import compile_queue, native

def after_the_worker(key, take=compile_queue.QUEUE.take):
    while compile_queue.QUEUE._waiting and compile_queue.QUEUE._workers:
        threading.Event().wait(0.01)
    return take(key)

def counted(request, compile=native.Request.compile):
    own.append(request.label)
    return compile(request)

own, compile_queue.QUEUE.take, native.Request.compile = [], after_the_worker, counted
x = opsmith.to_tensor([1.0, 2.0])
print((x + x).tolist(), own, open(f"/proc/self/task/{threading.enumerate()[-1].native_id}/children").read(), flush=True)
os._exit(0)
"""


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="it finds the worker through /proc")  # noqa: PTH110
def test_a_first_run_uses_the_workers_code_and_takes_the_worker_with_it(python, tmp_path):
    printed = python(FIRST_RUN, OPSMITH_CACHE_DIR=str(tmp_path / "cache"), OPSMITH_COMPILE_JOBS="2")
    result, worker = printed.rsplit(maxsplit=1)
    assert result == "[2.0, 4.0] ['add (float32)']"
    assert len(list((tmp_path / "cache").rglob("*.kernel"))) == 3  # with run_table and launch, and no unused guess
    for _ in range(1000):
        if not is_running(worker):
            break
        time.sleep(0.01)
    assert not is_running(worker)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:  # noqa: PTH123
            return bool(file.read())  # a zombie has none
    except OSError:
        return False


@pytest.mark.parametrize("text", ["0", "many", ""])
def test_a_bad_number_of_jobs_is_named(monkeypatch, text):
    monkeypatch.setenv("OPSMITH_COMPILE_JOBS", text)
    with pytest.raises(ValueError, match="OPSMITH_COMPILE_JOBS must be a whole number"):
        foresight.compile_jobs()


@pytest.fixture
def foreseen(monkeypatch):
    """The plans that the back end is told of, as if it were compiling all the time."""
    plans = []
    monkeypatch.setattr(get_backend("cpu"), "wants_foresight", lambda: True)
    monkeypatch.setattr(get_backend("cpu"), "foresee", plans.append)
    _forget_plans()
    return plans


def ops_of(plans):
    return {launch.op_name for plan in plans for step in plan.steps for launch in step}


def train():
    opsmith.seed(3)
    model = nn.Sequential(nn.Linear(4, 5), nn.Dropout(), nn.ReLU(), nn.Linear(5, 3))
    nn.functional.cross_entropy(model(opsmith.randn([6, 4])), opsmith.to_tensor([0, 1, 2, 0, 1, 2])).backward()
    return [parameter.grad.numpy() for parameter in model.parameters()] + [opsmith.randn([2]).numpy()]


def test_gradients_and_products_are_foreseen_and_no_result_changes(request):
    plain = train()
    foreseen = request.getfixturevalue("foreseen")
    for got, want in zip(train(), plain, strict=True):
        np.testing.assert_array_equal(got, want)
    assert {"matmul", "linear_grad", "relu_grad"} <= ops_of(foreseen)


def test_foresight_runs_none_of_a_users_code(foreseen):
    calls = []

    class Twice(PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x + x

        @staticmethod
        def backward(ctx, grad):
            calls.append("backward")
            return grad + grad

    x = opsmith.to_tensor([1.0, -2.0], stop_gradient=False)
    y = nn.functional.relu(x)
    y.register_hook(lambda grad: calls.append("hook"))
    with saved_tensors_hooks(lambda tensor: tensor, lambda tensor: calls.append("unpack") or tensor):
        z = nn.functional.relu(Twice.apply(y))
    foresee_gradients([z])
    assert "relu_grad" in ops_of(foreseen)
    assert (calls, x.grad) == ([], None)
    z.backward()
    assert (calls, x.grad.tolist()) == (["unpack", "backward", "hook"], [2.0, 0.0])
