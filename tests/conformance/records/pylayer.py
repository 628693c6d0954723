"""The op that a PyLayer leaves in a program. tests/nn/test_py_layer.py has its gradients."""

from tests.conformance.kit import N, T, case, record

record("pylayer", lambda results, operands: results, case([T(N, 2), T()], [T(3)]), dtypes=("float32",), sizes=(0, 5))
