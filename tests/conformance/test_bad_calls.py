"""No arguments can crash an op: it gives a result, or an error that names it."""

import multiprocessing

import pytest

from tests.conformance import mutations
from tests.conformance.catalog import for_each_op
from tests.conformance.devices import ON_GPU

pytestmark = pytest.mark.skipif(ON_GPU, reason="it guards host memory, and arguments are checked before any device")
PATIENCE = 120  # seconds for one op, compiling included


class Worker:
    """A process that tries the calls, and is replaced when one of them kills it."""

    def __init__(self):
        self.context = multiprocessing.get_context("spawn")
        self.last_call = self.context.RawArray("c", 2000)
        self.process = None

    def faults(self, name):
        if self.process is None:
            self.connection, theirs = self.context.Pipe()
            self.process = self.context.Process(target=mutations.serve, args=(theirs, self.last_call), daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send(name)
        try:
            if self.connection.poll(PATIENCE):
                return self.connection.recv()
            outcome = "hung"
        except (EOFError, ConnectionError):
            self.process.join()
            outcome = f"crashed with exit code {self.process.exitcode}"
        self.stop()
        return [f"The interpreter {outcome} in {self.last_call.value.decode()}"]

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None


@pytest.fixture(scope="session")
def worker():
    worker = Worker()
    yield worker
    worker.stop()


@pytest.mark.slow
@for_each_op()
def test_bad_calls(subject, worker):
    if faults := worker.faults(subject.name):
        pytest.fail("\n".join(faults), pytrace=False)
