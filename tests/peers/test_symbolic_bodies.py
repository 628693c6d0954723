"""Bodies traced on PyTorch's symbolic sizes give NumPy's shapes, and leave the sizes symbolic."""

import math

import numpy as np
import pytest
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

import opsmith.torch.shapes
from opsmith.arraywise import call_body
from opsmith.runtime import Meta
from opsmith.runtime.ir.builder import feed
from tests.arraywise.bodies import body_of, by_numpy, leaves
from tests.arraywise.numpy_cases import CASES, INPUTS, NAMESPACE


def symbol(sizes, hint):
    made = sizes.create_symbol(hint, ConstantSource(f"size{hint}"), DimDynamic.DYNAMIC)
    return sizes.create_symintnode(made, hint=hint)


def result_shapes(body, metas):
    with opsmith.static.program_guard(opsmith.static.Program()):
        return [x.shape for x in leaves(call_body(body, [feed(f"x{at}", meta) for at, meta in enumerate(metas)]))]


@pytest.mark.parametrize("line", CASES)
def test_every_entry_of_the_table(line):
    body, names = body_of(line, INPUTS, NAMESPACE)
    arrays, sizes = [INPUTS[name] for name in names], ShapeEnv()
    symbols = {hint: symbol(sizes, hint) for hint in (2, 3, 4)}
    shapes = result_shapes(body, [Meta([symbols.get(n, n) for n in x.shape], x.dtype) for x in arrays])
    depends_on_data = any(text in line for text in ("[m", " m]", "nonzero", "where(m)"))
    for at, (shape, wanted) in enumerate(zip(shapes, by_numpy(body, arrays), strict=True)):
        for size, expected in zip(shape, wanted.shape, strict=True):
            assert size == expected or (depends_on_data and size == -1), f"result {at}"


def test_sizes_are_not_pinned():
    def attention(x):
        heads = x.reshape(*x.shape[:-1], 2, -1).swapaxes(1, 2)
        steps = np.arange(heads.shape[-2])
        scores = np.where(steps[:, None] >= steps, heads @ heads.mT / math.sqrt(heads.shape[-1]), -np.inf)
        first, second = np.split(np.einsum("bhqk,bhkd->bqhd", scores, heads).reshape(x.shape), 2, axis=-1)
        return np.pad(np.concatenate([second, first], -1) / x.var(-1, keepdims=True), [(0, 0), (1, 0), (0, 0)])

    sizes = ShapeEnv()
    batch, length, width = (symbol(sizes, hint) for hint in (3, 7, 8))
    (shape,) = result_shapes(attention, [Meta([batch, length, width], "float32")])
    assert all(isinstance(size, torch.SymInt) and size.node.expr.free_symbols for size in shape)
    assert [int(size) for size in shape] == [3, 8, 8]
