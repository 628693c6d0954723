from tests.runtime.conftest import python  # noqa: F401
