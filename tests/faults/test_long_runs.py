"""Signals, memory and depth, each in a process of its own."""

from pathlib import Path

import pytest

RESIDENT = """
        import opsmith
        from opsmith import nn
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
"""
reads_proc = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads the resident size from /proc")


def test_ctrl_c_stops_a_program_between_two_ops(python):
    script = """
        import os, signal, threading, time
        import opsmith

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, counter = opsmith.eye(1024), opsmith.zeros([1])

        @opsmith.jit.to_static
        def long(y):
            for _ in range(400):
                y = y @ x
                counter.add_(y[0, :1])
            return y

        def interrupt():
            while opsmith.from_dlpack(counter).item() < 2:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            long(x)
        except KeyboardInterrupt:
            print(counter.item(), (x @ x).sum().item())
    """
    done, total = map(float, python(script, OPSMITH_NUM_THREADS="1").split())  # so that the program is long
    assert 2 <= done < 400 and total == 1024


@reads_proc
def test_the_process_goes_on_after_an_allocation_that_cannot_succeed(python):
    script = """
        import resource
        x = opsmith.ones([50_000])
        traced = opsmith.jit.to_static(lambda x: x[:, None] @ x[None, :])
        calls = [lambda x: (x[:, None] + x).sum(), lambda x: x.tile([len(x)]).sum(), lambda x: traced(x).sum()]
        expected = [call(x[:500]).item() for call in calls]
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
        for call, value in zip(calls, expected):
            try:
                call(x)
            except MemoryError as error:
                print("cannot allocate" in str(error) and call(x[:500]).item() == value)
    """
    assert python(RESIDENT + script).split() == ["True"] * 3


@reads_proc
@pytest.mark.slow
def test_memory_is_flat_over_100_000_training_steps(python):
    script = """
        model, x = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)), opsmith.ones([3, 4])
        scheduler, labels = opsmith.optimizer.lr.ExponentialDecay(0.01, 0.99999), opsmith.to_tensor([0, 1, 1])
        optimizer = opsmith.optimizer.Adam(scheduler, parameters=model.parameters())
        for step in range(102_000):
            before = megabytes() if step <= 2000 else before
            nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step(), optimizer.clear_grad(), scheduler.step()
        print(megabytes() - before)
    """
    assert float(python(RESIDENT + script)) < 1


@reads_proc
@pytest.mark.slow
def test_memory_is_flat_over_100_000_shapes(python):
    script = """
        import numpy as np
        memory = np.zeros(110_000, "int8")
        for step, size in enumerate(np.random.default_rng(0).permutation(105_000).tolist()):
            before = megabytes() if step <= 5000 else before
            -opsmith.from_numpy(memory[:size])
        print(megabytes() - before)
    """
    assert float(python(RESIDENT + script)) < 5


@pytest.mark.slow
def test_a_chain_of_100_000_ops_runs_backward_and_is_freed(python):
    script = """
        import gc, sys
        import opsmith
        gc.disable()
        x = opsmith.to_tensor(1.0, stop_gradient=False)

        def chain(length, runs_backward):
            y = x
            for _ in range(length):
                y = y + x
            if runs_backward:
                y.backward()

        chain(2, True), x.clear_gradient()
        before = sys.getallocatedblocks()
        chain(100_000, True), chain(100_000, False)
        print(x.grad.item(), sys.getallocatedblocks() - before < 5000)
    """
    assert python(script) == "100001.0 True"
