import pytest

from opsmith import static
from tests.runtime.conftest import ops, sample  # noqa: F401


@pytest.fixture
def main():
    """A new default program, with a startup program and a scope of its own."""
    program = static.Program()
    with static.program_guard(program, static.Program()), static.scope_guard(static.Scope()):
        yield program
