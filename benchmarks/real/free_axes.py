"""Traced functions whose sizes change at every call: GPT-2 as it writes, and two models on sizes that are new."""

from __future__ import annotations

import itertools
import random
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import normal

PROMPT, CONTEXT, WIDTH = 64, 1024, 64
GPT2_SMALL = {"n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": CONTEXT, "vocab_size": 50257}


def _writing(start: Callable[[], Any], step: Callable[[Any], Any]) -> Work:
    """Each call adds a token to the state that `start` makes of a prompt, until the context is full."""
    state, lengths = start(), itertools.cycle(range(PROMPT, CONTEXT))

    def token() -> None:
        nonlocal state
        state = start() if next(lengths) == CONTEXT - 1 else step(state)

    return token


def _our_gpt2() -> Work:
    import opsmith

    example = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "gpt2.py"))
    options = {"model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "eos_token_id": 0}
    model = example["GPT2"](GPT2_SMALL | options)
    traced = model.traced()

    def step(state: Any) -> Any:
        with opsmith.no_grad():
            logits, caches = traced(*state)
        return logits.argmax(1, keepdim=True), caches

    return _writing(lambda: step((opsmith.arange(PROMPT).unsqueeze(0), model.empty_caches())), step)


def _their_gpt2() -> Work:
    """The model is called directly, which is quicker than `generate`."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    model: Any = GPT2LMHeadModel(GPT2Config.from_dict(GPT2_SMALL))
    model.eval()

    def step(state: Any) -> Any:
        with torch.inference_mode():
            logits, cache = model(*state, use_cache=True, logits_to_keep=1)[:2]
            return logits[:, -1].argmax(1, keepdim=True), cache

    return _writing(lambda: step((torch.arange(PROMPT).unsqueeze(0), None)), step)


def _mlp(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(WIDTH, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 10))


def _encoder(nn: Any) -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0), 4)


def _new_sizes(build: Callable[[Any], Any], most: tuple[int, ...], traced: bool) -> Work:
    """There are more sizes than plans are kept. The two modes share a process, so each has sizes of its own."""
    import opsmith

    model = build(opsmith.nn)
    model.eval()
    if traced:
        model = opsmith.jit.to_static(model, [opsmith.static.InputSpec([*[None] * len(most), WIDTH])])
    sizes = [shape for shape in itertools.product(*(range(1, n) for n in most)) if sum(shape) % 2 == traced]
    random.Random(0).shuffle(sizes)
    data = normal(*most, WIDTH)
    inputs = itertools.cycle([opsmith.to_tensor(data[tuple(map(slice, shape))]) for shape in sizes])

    def call() -> object:
        with opsmith.no_grad():
            return model(next(inputs))

    return call


def cases() -> list[Case]:
    gpt2 = {"opsmith:to_static": _our_gpt2, "transformers": _their_gpt2}
    found = [Case("GPT-2, a token with a growing cache", 1.5, gpt2)]
    for name, build, most in ("MLP", _mlp, (2400,)), ("Small transformer", _encoder, (32, 80)):
        modes = {"opsmith:to_static": True, "opsmith:eager": False}
        contenders = {mode: partial(_new_sizes, build, most, traced) for mode, traced in modes.items()}
        found.append(Case(f"{name} on a size that it has not seen", 1, contenders))
    return found
