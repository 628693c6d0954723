"""Random plans around a product, cut into blocks and whole. Their numbers are small integers, so sums are exact."""

import math
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.kernels.elementwise.arithmetic import add, multiply, subtract
from opsmith.kernels.elementwise.binary import maximum
from opsmith.kernels.elementwise.logic import less_than, where
from opsmith.kernels.gemm import gemm
from opsmith.kernels.reduction.reduce import kept_shape, reduce
from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend
from opsmith.runtime.fusion import blocks, recorded_notes
from opsmith.runtime.fusion.blocks.limits import Limits


class RandomPlan:
    def __init__(self, seed):
        self.random, self.ctx = random.Random(seed), Context()
        self.numbers = np.random.default_rng(seed)
        choice = self.random.choice
        batch, rows, columns = choice([(), (2,), (5,), (2, 3)]), choice([12, 100, 144, 202]), choice([60, 144, 200])
        self.large, self.results = [self.times(self.given(*batch, rows, 2), columns)], []
        if self.random.random() < 0.5:
            self.large = [self.masked(self.large[0])]
        for _ in range(self.random.randrange(1, 6)):
            step = choice([self.combined, self.centred, self.reshaped, self.turned, self.sliced, self.joined])
            self.large.append(step(choice(self.large[-2:])))
        for x in (self.large[-1], choice(self.large)):
            self.results.append(choice([self.reduced, lambda x: self.times(x, 2), self.times_transposed])(x))

    def given(self, *shape):
        return self.ctx.constant(opsmith.to_tensor(self.numbers.integers(-1, 2, shape).astype("float32")))

    def mapped(self, body, *inputs, dtype="float32"):
        shape = np.broadcast_shapes(*(x.shape for x in inputs if hasattr(x, "shape")))
        self.ctx.map(body, *inputs, out=(out := self.ctx.scratch(shape, dtype)))
        return out

    def times(self, x, width):
        batch = [self.random.choice([1, size]) for size in x.shape[:-2]]
        y = self.given(*batch, x.shape[-1], width).broadcast_to((*x.shape[:-2], x.shape[-1], width))
        gemm(self.ctx, x, y, out := self.ctx.scratch((*x.shape[:-1], width), "float32"))
        return out

    def times_transposed(self, x):
        out = self.times(x.swapaxes(-1, -2), 2).swapaxes(-1, -2)
        return self.ctx.contiguous(out)

    def masked(self, x):
        rows, columns = (self.ctx.constant(np.arange(size)) for size in x.shape[-2:])
        behind = self.mapped(subtract, self.mapped(multiply, rows[:, None], 1, dtype="int64"), columns, dtype="int64")
        for sides in self.random.choice([[(behind, 0)], [(-9, behind)], [(behind, 30), (-5, behind)]]):
            x = self.mapped(where, self.mapped(less_than, *sides, dtype="bool"), x, 0.0)
        return x

    def combined(self, x):
        alike = [y for y in self.large if y.shape == x.shape]
        small = self.given(*kept_shape(x.shape, [self.random.choice([x.ndim - 1, x.ndim - 2]), *self.axes(x)]))
        body, other = self.random.choice([(add, alike[0]), (maximum, alike[0]), (multiply, small), (add, small)])
        return self.mapped(body, x, other)

    def axes(self, x):
        return self.random.sample(range(x.ndim), self.random.choice([1, 1, 2]))

    def reduced(self, x, how=None, axes=None):
        axes = axes or [*self.axes(x), self.random.choice([x.ndim - 1, x.ndim - 2])]
        out = self.ctx.scratch(kept_shape(x.shape, axes), "float32")
        return reduce(self.ctx, how or self.random.choice(["sum", "max", "min"]), x, set(axes), out=out)

    def centred(self, x):
        return self.mapped(subtract, x, self.reduced(x, "max", self.random.choice([[x.ndim - 1], self.axes(x)])))

    def reshaped(self, x):
        shape, at = list(x.shape), self.random.randrange(x.ndim)
        if at and x.ndim > 2:
            shape[at - 1 : at + 1] = [shape[at - 1] * shape[at]]
        else:
            part = math.gcd(shape[at], self.random.choice([2, 4, 12]))
            shape[at : at + 1] = self.random.sample([part, shape[at] // part], 2)
        return self.ctx.reshape(x, shape)

    def turned(self, x):
        return x.transpose(*self.random.sample(range(x.ndim), x.ndim))

    def sliced(self, x):
        axis = self.random.choice([x.ndim - 1, self.random.randrange(x.ndim)])
        part = self.random.choice([slice(x.shape[axis] // 2, None), slice(None, None, 2), slice(None, None, -1)])
        return x[(*[slice(None)] * axis, part)]

    def joined(self, x):
        axis = self.random.randrange(x.ndim + 1)
        out = self.ctx.scratch((*x.shape[:axis], 2, *x.shape[axis:]), "float32")
        self.ctx.copy(x, out[(*[slice(None)] * axis, 0)])
        self.ctx.map(add, x, x, out=out[(*[slice(None)] * axis, 1)])
        return out


def outcomes(seeds, monkeypatch):
    with recorded_notes() as notes:
        for seed in seeds:
            made = RandomPlan(seed)
            block = made.random.choice([0, 2 << 10, 16 << 10])
            limit = Limits(2 << 10, block, block << 6, range(4 << 10, 1 << 20), made.random.choice([5, 48]))
            monkeypatch.setattr(blocks, "limits", lambda backend, limit=limit: limit)
            whole = made.ctx.finish(made.results)
            got, expected = (get_backend("cpu").prepare(plan)() for plan in (blocks.cut_into_blocks(whole), whole))
            for x, y in zip(got, expected, strict=True):
                assert_array_equal(x.numpy(), y.numpy(), f"seed {seed}")
    return [note.reason for note in notes]


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 1500), marks=pytest.mark.slow)], ids=str)
def test_blocks_change_no_result(seeds, monkeypatch):
    reasons = outcomes(seeds, monkeypatch)
    for words in ("in order", "shared among threads", "mask hides", "across rows", "the rows need its result"):
        assert any(words in reason for reason in reasons), words
