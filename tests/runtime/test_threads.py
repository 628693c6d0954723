"""Threads that share a parameter lose no gradient."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import opsmith
from opsmith.jit import to_static

THREADS, TURNS = 4, 50


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def run_together(*steps):
    def work(thread):
        for _ in range(TURNS):
            steps[thread % len(steps)]()

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def assert_all_counted(tensor):
    assert tensor.grad.min().item() == tensor.grad.max().item() == THREADS * TURNS


@pytest.fixture
def weight():
    return opsmith.create_parameter([200_000], "float32")


def test_a_leaf_with_a_hook_and_views(weight):
    weight.register_hook(lambda grad: grad / 2)
    run_together(lambda: (2 * weight).sum().backward(), lambda: (2 * weight.reshape([2, -1])).sum().backward())
    assert_all_counted(weight)


def test_a_retained_gradient(weight):
    shared = weight * 1
    shared.retain_grads()
    run_together(lambda: shared.sum().backward(retain_graph=True))
    assert_all_counted(shared)
    assert_all_counted(weight)


def test_reading_a_cleared_gradient(weight):
    def step():
        assert weight.grad is not None
        weight.sum().backward()

    weight.sum().backward()
    weight.clear_grad()
    run_together(step)
    assert_all_counted(weight)


def test_traced_functions_beside_eager_code(weight):
    forward, whole = to_static(lambda: weight.sum()), to_static(lambda: weight.sum().backward())
    run_together(whole, lambda: forward().backward(), whole, lambda: weight.sum().backward())
    assert_all_counted(weight)
