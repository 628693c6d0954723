"""Plans of random sweeps, copies and reductions, on random windows of a few buffers."""

import math
import random

import numpy as np

import opsmith
from opsmith.kernels.elementwise.arithmetic import add, multiply, subtract
from opsmith.kernels.reduction.reduce import reduce
from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend
from opsmith.runtime.fusion import fuse

SHAPES = [(3, 4, 10), (5, 37), (2, 3, 2, 6), (66,), (40, 2, 70), (2, 20000), (300, 48), (17, 3, 2100), (1, 9)]


class RandomPlan:
    """Its numbers are small whole ones, so that the order of a sum does not matter."""

    def __init__(self, seed, dtype="float64", backend="cpu"):
        self.random, self.dtype, self.ctx = random.Random(seed), dtype, Context(backend)
        shape, numbers = self.random.choice(SHAPES), np.random.default_rng(seed)
        self.arrays = [numbers.integers(-2, 3, size).astype(dtype) for size in (shape, shape, shape[-1:])]
        self.buffers = [self.ctx.parameter(opsmith.to_tensor(array)) for array in self.arrays]
        moves = [self.sweep] * 5 + [self.reduce] * 3 + [self.view, self.join, self.scatter, self.update] * 2
        for _ in range(self.random.randint(3, 12)):
            self.random.choice(moves)()
        made = [x for x in self.buffers if x.slot.nbytes is not None]
        self.plan = self.ctx.finish(made[-1:] + self.random.sample(made, min(len(made), self.random.randint(0, 5))))

    def run(self, *, fused):
        """The results, and then the arguments as they are left."""
        plan = fuse(self.plan, are_parameters_apart=True) if fused else self.plan
        tensors = list(map(opsmith.to_tensor, self.arrays))
        return [tensor.numpy() for tensor in (*get_backend(plan.backend).prepare(plan)(*tensors), *tensors)]

    def pick(self):
        return self.random.choice(self.buffers[-2:] if self.random.random() < 0.6 else self.buffers)

    def partner(self, x):
        def fits(y):
            return y.ndim <= x.ndim and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False))

        return self.random.choice([y for y in self.buffers if fits(y)] or [x])

    def window(self, x):
        if not x.ndim:
            return x
        axis = self.random.choice([x.ndim - 1, self.random.randrange(x.ndim)])
        half = max(x.shape[axis] // 2, 1)
        ends = slice(half), slice(-half, None), slice(-1, None), slice(1 - x.shape[axis] or None, None)
        steps = slice(None, None, 2), slice(half > 1, None, 2), slice(None, None, -1), slice(None, None, 3)
        return x[(slice(None),) * axis + (self.random.choice(ends + steps),)]

    def new(self, shape):
        self.buffers.append(self.ctx.scratch(shape, self.dtype))
        return self.buffers[-1]

    def sweep(self):
        x = self.pick()
        wide = [
            y
            for y in self.buffers
            if y.ndim == x.ndim and all(n in (1, m) for n, m in zip(x.shape, y.shape, strict=True))
        ]
        y = self.random.choice(wide) if self.random.random() < 0.5 else self.partner(x)
        body = self.random.choice([add, subtract, multiply])
        self.ctx.map(body, x, y, out=self.new(np.broadcast_shapes(x.shape, y.shape)))

    def reduce(self):
        x = self.pick()
        axes = [axis for axis in range(x.ndim) if self.random.random() < 0.5]
        axes = [x.ndim - 1] if x.ndim and self.random.random() < 0.4 else axes
        out = self.new([1 if axis in axes else size for axis, size in enumerate(x.shape)])
        reduce(self.ctx, self.random.choice(["sum", "sum", "max", "min"]), x, axes, out=out)

    def view(self):
        x = self.pick()
        flat = x.try_reshape([math.prod(x.shape[:-1]), *x.shape[-1:]] if x.ndim else [1])
        split = x.try_reshape([*x.shape[:-1], x.shape[-1] // 2, 2]) if x.ndim and x.shape[-1] % 2 == 0 else None
        views = [self.window(x), self.window(x), flat, split, x.swapaxes(0, -1) if x.ndim else None]
        self.buffers.append(self.random.choice([view for view in views if view]))

    def join(self):
        x = self.pick()
        y, axis = self.partner(x), self.random.choice([0, x.ndim, max(x.ndim - 1, 0)])
        out = self.new([*x.shape[:axis], 2, *x.shape[axis:]])
        for at, source in self.ctx.each(enumerate((x, y))):
            self.ctx.copy(source, out[(slice(None),) * axis + (at,)])

    def scatter(self):
        """As the gradient of a slice does."""
        x = self.pick()
        state = self.random.getstate()
        source = self.window(x)
        out = self.new(x.shape)
        self.random.setstate(state)
        self.ctx.fill(out, 0.0)
        self.ctx.copy(source, self.window(out))

    def update(self):
        target = self.pick()
        target = self.window(target) if self.random.random() < 0.5 else target
        other = self.partner(target)
        if other.slot is target.slot:
            other = self.ctx._copy_of(other)
        self.ctx.map(subtract, target, other if other.size <= target.size else 1.0, out=target)
