"""Ops written as one NumPy function, and the same formulas under to_static, each with all its gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import array_formulas
from benchmarks.case import Case, Work
from benchmarks.libraries import Array, generated_library, jitted, normal

LIBRARY = Path(__file__).resolve().parents[1] / "array_ops"
TOKENS, WIDTH, WORDS = 2048, 512, 32000
OURS = ("opsmith:as an op", "opsmith:to_static")
PEERS = ("torch", "torch:compile", "jax")
# The tables of a rotation are constants, and an optimizer's update has no gradient.
_TRAINED = {"rotary": 1, "linear_cross_entropy": 2, "muon_": 0}


def _normals(*shapes: Sequence[int]) -> list[Array]:
    return [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]


def _inputs(op: str, size: int) -> list[Array]:
    """`size` is the number of tokens."""
    if op == "add_rms_norm":
        return _normals((size, 768), (size, 768), (768,))
    if op == "rotary":
        return _normals((4, 8, size, 64), (size, 32), (size, 32))
    if op == "capped_softmax":
        return [10 * normal(size, 1000)]
    if op == "linear_cross_entropy":
        words = WORDS * size // TOKENS  # so that a small call leaves no large gradient in the pool
        x, weight = _normals((size, WIDTH), (words, WIDTH))
        return [x, weight / WIDTH**0.5, np.random.default_rng(0).integers(words, size=size)]
    if op == "selective_scan":
        u, delta, a, b, c = _normals((4, size, 256), (4, size, 256), (256, 16), (4, size, 16), (4, size, 16))
        return [u, abs(delta) / 10, -abs(a), b, c]
    if op == "muon_":
        return [*_normals(*[(768, size)] * 3), np.array([0.02], "float32")]
    return _normals(*[(1, size, 8, 64) if op == "attention" else (1, 8, size, 64)] * 3)


@functools.cache
def _bindings() -> Any:
    texts = ((LIBRARY / name).read_text() for name in ("ops.yaml", "kernels.py"))
    return generated_library("array_ops", *texts)._C_ops


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, (tuple, list)) else (result,)


def _seeds(op: str, arrays: list[Array]) -> list[Array]:
    shape = arrays[0].shape[:1] if op == "linear_cross_entropy" else arrays[0].shape
    return _normals(*[shape] * (2 if op == "add_rms_norm" else 1))


def _with_gradients(library: Any, function: Callable[..., Any], inputs: list[Any], trained: int, seeds: Any) -> Work:
    if not trained:
        return lambda: function(*inputs)
    return lambda: library.autograd.grad(_as_tuple(function(*inputs)), inputs[:trained], seeds)


def _opsmith(mode: str, op: str, arrays: list[Array], trained: int) -> Work:
    import opsmith

    formula = array_formulas.in_opsmith().get(op)
    # A scan has no spelling in opsmith's functions, and built-in attention is an op already.
    if op != "attention" and (formula is None or mode != "to_static"):
        binding = getattr(_bindings(), op)
        formula = binding if mode != "to_static" else lambda *given: binding(*given)
    function = opsmith.jit.to_static(formula) if mode == "to_static" else formula
    inputs = [opsmith.to_tensor(x, stop_gradient=at >= trained) for at, x in enumerate(arrays)]
    return _with_gradients(opsmith, function, inputs, trained, list(map(opsmith.to_tensor, _seeds(op, arrays))))


def _torch(mode: str, op: str, arrays: list[Array], trained: int) -> Work:
    import torch

    if op == "attention":  # PyTorch has the heads before the tokens
        arrays = [np.ascontiguousarray(x.swapaxes(1, 2)) for x in arrays]
    formula = array_formulas.in_torch(arrays[0].shape[-2])[op]
    function = torch.compile(formula, fullgraph=True, dynamic=False) if mode else formula
    inputs = [torch.from_numpy(x).requires_grad_(at < trained) for at, x in enumerate(arrays)]
    return _with_gradients(torch, function, inputs, trained, list(map(torch.from_numpy, _seeds(op, arrays))))


def _jax(op: str, arrays: list[Array], trained: int) -> Work:
    import jax

    formula = array_formulas.in_jax()[op]
    if not trained:
        return jitted(formula, *arrays)
    count = len(arrays)

    def with_gradients(*given: Any) -> Any:
        outputs, pull_back = jax.vjp(lambda *free: _as_tuple(formula(*free, *given[trained:count])), *given[:trained])
        return outputs, pull_back(given[count:])

    return jitted(with_gradients, *arrays, *_seeds(op, arrays))


def _work(name: str, op: str, size: int) -> Work:
    library, _, mode = name.partition(":")
    arrays = _inputs(op, size)
    trained = _TRAINED.get(op, len(arrays))
    if library == "jax":
        return _jax(op, arrays, trained)
    return (_torch if library == "torch" else _opsmith)(mode, op, arrays, trained)


def _from_cold(name: str, op: str, size: int) -> Work:
    """For a row of memory: the code is loaded by a small call, and the large one's memory is not yet taken."""
    _work(name, op, 8)()
    return _work(name, op, size)


def _loss_allowance() -> Work:
    return partial(np.ones, WORDS * WIDTH + TOKENS * WIDTH + TOKENS * WORDS // 4, "float32")


def _tiny(op: str) -> Work:
    import opsmith

    x = opsmith.to_tensor(normal(16))
    return partial(opsmith._C_ops.add, x, x) if op == "add" else partial(_bindings().add_rms_norm, x, x, x)


def _timed(label: str, target: float, op: str, size: int, peers: Sequence[str] = PEERS) -> Case:
    return Case(label, target, {name: partial(_work, name, op, size) for name in (*OURS, *peers)}, ours=2)


def cases() -> list[Case]:
    loss = {name: partial(_from_cold, name, "linear_cross_entropy", TOKENS) for name in OURS}
    window = {name: partial(_from_cold, name, "window_attention", 16384) for name in OURS}
    shorter = {"opsmith:4,096": partial(_from_cold, OURS[0], "window_attention", 4096)}
    tiny = {"opsmith": partial(_tiny, "add_rms_norm"), "opsmith:add": partial(_tiny, "add")}
    return [
        _timed("add and RMS norm [2000, 768]", 1.5, "add_rms_norm", 2000),
        _timed("rotary embedding [4, 8, 600, 64]", 1.5, "rotary", 600),
        _timed("softmax with a tanh cap [1500, 1000]", 1.2, "capped_softmax", 1500),
        _timed("linear cross entropy, 2,048 x 512 to 32,000", 0.8, "linear_cross_entropy", TOKENS),
        Case("linear cross entropy: peak memory", 1, loss | {"numpy:allowance": _loss_allowance}, memory=True, ours=2),
        _timed("selective scan [4, 512, 256], 16 states", 1.5, "selective_scan", 512, ["jax"]),
        _timed("window attention, 128 of 4,096 tokens", 2, "window_attention", 4096, PEERS[:2]),
        Case("window attention: peak memory for 16,384 tokens", 1 / 4.4, window | shorter, memory=True, ours=2),
        _timed("causal attention, 256 tokens", 1.2, "attention", 256),
        _timed("causal attention, 2,048 tokens", 1.2, "attention", 2048),
        _timed("Muon update [768, 3072]", 1, "muon_", 3072),
        Case("add and RMS norm, 16 elements, forward", 0.5, tiny),
    ]
