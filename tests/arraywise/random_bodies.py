"""Writes random bodies. Each line is run by NumPy as it is written, and kept only if its result is well conditioned."""

# ruff: noqa: E501
import random
import warnings
from dataclasses import dataclass

import numpy as np

from opsmith.runtime import scan

# {x} and {y} are earlier arrays, and {a} and {b} are axes of x. {index} is a random basic index, {n} a small number.
ELEMENTWISE = """{x} + {y}; {x} - {y}; {x} * {y}; {x} * {y}; {x} / (1 + {y} * {y}); {x} * rate + 1; {x} ** 2; -{x}; abs({x})
np.tanh({x}); np.exp(-{x} * {x}); np.sqrt({x} * {x} + rate); np.log1p(abs({x})); np.sin({x}); np.maximum({x}, {y} + 0.1)
np.where({x} > 0.1, {y}, rate); np.clip({x}, -0.5, 0.7); np.logaddexp({x}, {y}); {x} * ({y} < 0.2); np.floor({x} + 0.3) * {y}
{x} * (np.arange({x}.shape[-1]) % 2 == 0); {x} * np.arange({x}.shape[-1], dtype={x}.dtype); np.tril({x}, {n} - 2)"""
REDUCTIONS = """{x}.sum({a}); {x}.sum({a}, keepdims=True); {x}.mean(-1, keepdims=True); {x}.sum(({a}, {b})); {x}.sum()
{x}.max({a}, keepdims=True); {x}.min({a}); {x}.prod({a}); {x}.var({a}, keepdims=True); np.linalg.norm({x}, axis={a})
{x} - {x}.max(-1, keepdims=True); np.exp({x}) / np.exp({x}).sum({a}, keepdims=True); {x} - {x}.mean({a}, keepdims=True)
({x} * {y}).sum(-1); {x}.cumsum({a}); np.tanh({x}).cumprod({a}); np.logaddexp.reduce({x}, {a}); {x}.max(initial=0.1)
np.where(({x} > 0.1).any({a}, keepdims=True), {x}, 2 * {x}); ({x} > 0.1).sum({a}).astype({x}.dtype)"""
SHAPES = """{x}[{index}]; {x}[{index}]; {x}.swapaxes({a}, {b}); {x}.T; np.flip({x}, {a}); {x}.reshape(-1); {x}[..., None] * {y}
{x}.reshape(*{x}.shape[:-1], -1, 2); {x}.reshape(-1, {x}.shape[-1]); np.concatenate([{x}, {y}], {a}); np.stack([{x}, {y}], {a})
np.concatenate([{x}, -{x}], -1); np.array_split({x}, 2, {a})[1]; np.roll({x}, {n}, {a}); np.repeat({x}, 2, {a}); np.tile({x}, 2)
np.pad({x}, [(0, 0)] * ({x}.ndim - 1) + [({n}, 1)]); np.pad({x}, 1, "reflect"); np.broadcast_to({x}, (2, *{x}.shape))
np.diff({x}, axis={a}); np.concatenate(np.array_split({x}, 2, -1)[::-1], -1)"""
PRODUCTS = """{x} @ {y}; {x} @ {y}.mT; {x}.mT @ {y}; {x} @ {x}.mT; np.einsum("...i,...i->...", {x}, {y}); np.tensordot({x}, {y}, 1)
np.einsum("...ij,...kj->...ki", {x}, {y}); np.tanh({x} @ {y}.mT) @ {y}"""
INDEXING = """np.sort({x}, {a}); np.take({x}, [0, -1, 0], {a}); np.take_along_axis({x}, {y}.argmax({a}, keepdims=True), {a})
np.take_along_axis({x}, np.argsort({y}, {a}), {a}); {x}[..., np.arange({x}.shape[-1])[::-2]]
scan(lambda s, z: (np.tanh(s * rate + z), s * z), np.zeros_like({x}.sum({a})), {x}, axis={a} % {x}.ndim)[1]"""
WRITES = """{z} = {x}.copy(); {z}[{index}] = rate
{z} = {x} * 1; {z}[{index}] *= {y}.mean()
{z} = {x} * 2; {z} += {y}
{z} = np.zeros_like({x}); {z}[..., ::2] = {y}[..., ::2]; {z}[..., 1::2] = {x}[..., 1::2]
{z} = {x}.copy(); {z}[{x} > 0.1] = 0.5
{z} = {x}.copy(); np.add.at({z}, [0, 0], {y}[0])"""
TEMPLATES = [
    *(
        ["{z} = " + text.strip() for text in group.replace("\n", ";").split(";")]
        for group in (ELEMENTWISE, ELEMENTWISE, ELEMENTWISE, REDUCTIONS, REDUCTIONS, SHAPES, SHAPES, PRODUCTS, INDEXING)
    ),
    WRITES.splitlines(),
]
SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7, 8, 16, 17, 33)
RATE = 0.375
STEP = 1e-6  # of a finite difference


@dataclass
class RandomBody:
    name: str
    inputs: list[np.ndarray]  # float64, with values that float32 holds exactly
    directions: list[np.ndarray]  # along which it is smooth
    lines: list[str]
    results: list[str]

    @property
    def source(self):
        lines = [f"def {self.name}(x0, x1, x2, rate):", *self.lines, f"return {', '.join(self.results)}"]
        return "@arraywise\n" + "\n    ".join(lines) + "\n"

    @property
    def spec(self):
        return (
            f"- op : {self.name}\n  args : (Tensor x0, Tensor x1, Tensor x2, double rate)\n"
            f"  output : Tensor(first), Tensor(second)\n  kernel :\n    func : {self.name}\n  backward : auto\n"
        )


def random_body(seed, largest=2000, sizes=SIZES):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = [0] * 9
    while np.prod(shape) > largest or len(shape) > 4:
        shape = rng.choices(sizes, k=rng.choice((1, 2, 2, 3, 3, 4)))
    shapes = [shape, *(_related(rng, shape) for _ in range(2))]
    inputs = [numbers.normal(size=sizes).astype("float32").astype(float) for sizes in shapes]
    directions = [numbers.normal(size=sizes) for sizes in shapes]
    # The same lines run on the inputs, on either side of them, and in float32.
    variants = [[x + step * way for x, way in zip(inputs, directions, strict=True)] for step in (0, STEP, -STEP)]
    variants.append([x.astype("float32") for x in inputs])
    scopes = [{"np": np, "scan": scan, "rate": RATE} | {f"x{i}": x for i, x in enumerate(xs)} for xs in variants]
    names, lines, length = ["x0", "x1", "x2"], [], rng.randint(3, 12)
    while len(lines) < length:
        x, y, z = rng.choice([names[-1], rng.choice(names)]), rng.choice(names), f"x{len(names)}"
        x_shape = np.shape(scopes[0][x])
        a, b = (rng.randrange(-len(x_shape), len(x_shape)) if x_shape else 0 for _ in range(2))
        fields = {"x": x, "y": y, "z": z, "a": a, "b": b, "n": rng.randrange(4), "index": _index(rng, x_shape)}
        line = rng.choice(rng.choice(TEMPLATES)).format(**fields)
        if _is_usable(line, z, scopes, 4 * largest):
            names.append(z)
            lines.append(line)
    return RandomBody(f"body{seed}", inputs, directions, lines, [names[-1], rng.choice(names)])


def _related(rng, shape):
    """A shape that broadcasts with this one, or that can multiply it."""
    if rng.random() < 0.2:
        return [shape[-1], rng.choice(SIZES)]
    return [1 if rng.random() < 0.2 else size for size in shape[rng.choice([0, 0, rng.randint(0, len(shape))]) :]]


def _index(rng, shape):
    choices = [":", ":", "1:", ":-1", "::2", "::-1", "1::3", "2:1", "0", "-1", "None"]
    items = rng.choices(choices, k=rng.randint(1, max(len(shape), 1)))
    return ", ".join(["...", *items] if rng.random() < 0.5 else items)


def _is_usable(line, name, scopes, largest):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            for scope in scopes:
                exec(line, scope)
    except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError, Warning):
        return False
    exact, high, low, single = (np.asarray(scope[name]) for scope in scopes)
    if exact.size > largest or exact.ndim > 5 or single.dtype != "float32" or not (abs(exact) < 100).all():
        return False
    # A kink or a jump shows in the second difference.
    return np.allclose(single, exact, rtol=2e-5, atol=2e-5) and np.allclose(high + low, 2 * exact, rtol=0, atol=1e-9)
