"""Makes a body of a line of text, and runs it through opsmith."""

import ast
import warnings

import numpy as np

import opsmith
from opsmith.arraywise import call_body, explore


def body_of(line, inputs, namespace):
    """The function of the inputs that the line names. The line ends in the expression to return."""
    *statements, last = ast.parse(line).body
    used = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    names = [name for name in inputs if name in used]
    lines = [*map(ast.unparse, statements), f"return {ast.unparse(last)}"]
    scope = dict(namespace)
    exec(compile("\n    ".join([f"def body({', '.join(names)}):", *lines]), "body.py", "exec"), scope)
    return scope["body"], names


def leaves(results):
    return [leaf for item in results for leaf in leaves(item)] if isinstance(results, (list, tuple)) else [results]


def by_numpy(body, arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.asarray(result) for result in leaves(body(*arguments))]


def traced(body, shapes, dtypes):
    """The program, and the results."""
    with opsmith.static.program_guard(program := opsmith.static.Program()):
        feeds = [opsmith.static.data(f"x{at}", *meta) for at, meta in enumerate(zip(shapes, dtypes, strict=True))]
        return program, leaves(call_body(body, feeds))


def inferred_shapes(body, shapes, dtypes):
    """The results' shapes, for each way through the body."""
    return explore(lambda: [result.shape for result in traced(body, shapes, dtypes)[1]])


def assert_same(got, wanted, label="", tolerance=None):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
    if wanted.dtype.kind == "f":
        tolerance = tolerance or {2: 1e-3, 4: 1e-5, 8: 1e-11}[wanted.itemsize]
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=label)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=label)
