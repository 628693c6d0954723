"""The nodes of one traced call run as one routine, unless something looks between them."""

import itertools

import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.runtime.ir.execution.routine import Routine


def chained(x, y):
    total = x + y
    hidden = total * x
    return total, hidden * hidden, hidden * y


def leaves():
    return [opsmith.to_tensor(values, stop_gradient=False) for values in ([1.0, 2.0], [3.0, -5.0])]


@pytest.fixture
def runs(monkeypatch):
    routines, call = [], Routine.__call__
    monkeypatch.setattr(Routine, "__call__", lambda self, given: routines.append(self) or call(self, given))
    return routines


@pytest.mark.parametrize("used", [used for used in itertools.product([0, 1], repeat=3) if any(used)])
def test_any_set_of_results_takes_one_routine(runs, used):
    found = []
    for function in chained, opsmith.jit.to_static(chained):
        results = function(*(inputs := leaves()))
        runs.clear()
        sum(itertools.compress(results, used)).sum().backward()
        found.append([x.grad.numpy() for x in inputs])
    assert_allclose(found[1], found[0])
    assert len(runs) == 1


def test_a_hook_gets_what_flows_in_from_another_result():
    found = []
    for function in chained, opsmith.jit.to_static(chained):
        total, square, _ = function(*(inputs := leaves()))
        total.register_hook(lambda grad: 2 * grad)
        square.sum().backward()
        found.append([x.grad.numpy() for x in inputs])
    assert_allclose(found[1], found[0])


def test_grad_for_the_arguments_and_for_a_result(runs):
    found = []
    for function in chained, opsmith.jit.to_static(chained):
        total, square, _ = function(*(inputs := leaves()))
        grads = opsmith.grad(square.sum(), [total, *inputs], retain_graph=True)
        runs.clear()
        found.append([x.numpy() for x in (*grads, *opsmith.grad(square.sum(), inputs))])
    assert_allclose(found[1], found[0])
    assert len(runs) == 1


def test_only_the_nodes_that_ran_are_freed():
    _, square, product = opsmith.jit.to_static(chained)(*leaves())
    square.sum().backward(retain_graph=True)
    square.sum().backward()
    assert product._edge[0].saved is not None
    with pytest.raises(RuntimeError, match="retain_graph"):
        square.sum().backward()
