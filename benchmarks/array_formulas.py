"""The ops of `array_ops/` in each library's own functions. Where a library has a faster spelling, it gets that."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

CAP, EPSILON, WINDOW, MU = 30.0, 1e-6, 128, 0.95
Formulas = dict[str, Callable[..., Any]]


def _rotary(join: Callable[..., Any]) -> Callable[..., Any]:
    def rotary(x: Any, cos: Any, sin: Any) -> Any:
        half = x.shape[-1] // 2
        low, high = x[..., :half], x[..., half:]
        return join([low * cos - high * sin, high * cos + low * sin], -1)

    return rotary


def _orthogonal(velocity: Any, norm: Callable[..., Any]) -> Any:
    update = velocity / (norm(velocity) + 1e-7)
    for _ in range(5):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    return update


def in_opsmith() -> Formulas:
    import opsmith
    from opsmith.nn import functional

    def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
        total = x + residual
        return total * weight * opsmith.rsqrt((total * total).mean(-1, keepdim=True) + EPSILON), total

    def linear_cross_entropy(x: Any, weight: Any, label: Any) -> Any:
        logits = x @ weight.T
        return opsmith.logsumexp(logits, -1) - opsmith.take_along_axis(logits, label[:, None], -1)[:, 0]

    def window_attention(q: Any, k: Any, v: Any) -> Any:
        behind = opsmith.arange(q.shape[-2])[:, None] - opsmith.arange(k.shape[-2])
        scores = opsmith.matmul(q, k, transpose_y=True) / math.sqrt(q.shape[-1])
        return functional.softmax(opsmith.where((behind >= 0) & (behind < WINDOW), scores, -math.inf)) @ v

    def muon_(param: Any, grad: Any, velocity: Any, learning_rate: Any) -> None:
        opsmith.assign(MU * velocity + grad, velocity)
        param.subtract_(learning_rate * _orthogonal(velocity, opsmith.linalg.norm))

    return {
        "add_rms_norm": add_rms_norm,
        "rotary": _rotary(opsmith.concat),
        "capped_softmax": lambda x: functional.softmax(CAP * opsmith.tanh(x / CAP)),
        "linear_cross_entropy": linear_cross_entropy,
        "window_attention": window_attention,
        "attention": lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        "muon_": muon_,
    }


def in_torch(length: int) -> Formulas:
    """The window's mask is made once, for sequences of `length`."""
    import torch
    from torch.nn import functional

    behind = torch.arange(length)[:, None] - torch.arange(length)
    mask = torch.where((behind >= 0) & (behind < WINDOW), 0.0, -math.inf)

    def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
        total = x + residual
        return functional.rms_norm(total, weight.shape, weight, EPSILON), total

    def muon_(param: Any, grad: Any, velocity: Any, learning_rate: Any) -> None:
        update = velocity.mul_(MU).add_(grad)
        update = update / (update.norm() + 1e-7)
        for _ in range(5):
            gram = update @ update.T
            update = torch.addmm(update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445)
        param.addcmul_(update, learning_rate, value=-1)

    def attention(*inputs: Any) -> Any:
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    return {
        "add_rms_norm": add_rms_norm,
        "rotary": _rotary(torch.cat),
        "capped_softmax": lambda x: torch.softmax(CAP * torch.tanh(x / CAP), -1),
        "linear_cross_entropy": lambda x, w, label: functional.cross_entropy(x @ w.T, label, reduction="none"),
        "window_attention": lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, mask),
        "attention": attention,
        "muon_": muon_,
    }


def in_jax() -> Formulas:
    import jax
    import jax.numpy as jnp

    def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
        total = x + residual
        return total * weight * jax.lax.rsqrt((total * total).mean(-1, keepdims=True) + EPSILON), total

    def linear_cross_entropy(x: Any, weight: Any, label: Any) -> Any:
        logits = x @ weight.T
        return jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, label[:, None], -1)[:, 0]

    def selective_scan(u: Any, delta: Any, a: Any, b: Any, c: Any) -> Any:
        def advance(hidden: Any, now: Any) -> Any:
            u_now, delta_now, b_now, c_now = now
            hidden = jnp.exp(delta_now[..., None] * a) * hidden + (delta_now * u_now)[..., None] * b_now[:, None]
            return hidden, (hidden * c_now[:, None]).sum(-1)

        by_time = [x.swapaxes(0, 1) for x in (u, delta, b, c)]
        return jax.lax.scan(advance, jnp.zeros((len(u), *a.shape), u.dtype), by_time)[1].swapaxes(0, 1)

    def muon_(param: Any, grad: Any, velocity: Any, learning_rate: Any) -> Any:
        velocity = MU * velocity + grad
        return param - learning_rate * _orthogonal(velocity, jnp.linalg.norm), velocity

    return {
        "add_rms_norm": add_rms_norm,
        "rotary": _rotary(jnp.concatenate),
        "capped_softmax": lambda x: jax.nn.softmax(CAP * jnp.tanh(x / CAP)),
        "linear_cross_entropy": linear_cross_entropy,
        "selective_scan": selective_scan,
        "attention": lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        "muon_": muon_,
    }
