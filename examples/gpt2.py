"""Continue a text with GPT-2, whose weights come from Hugging Face or from a folder.

It needs the extra `gpt2`. Each step feeds only the newest token, and keeps the keys and values of the earlier ones.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import opsmith
from opsmith import Tensor, jit, nn
from opsmith.nn import functional as F
from opsmith.static import InputSpec

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
Cache = tuple[Tensor, Tensor]  # a block's keys and values, each [batch, length, heads, size]
Step = Callable[[Tensor, list[Cache]], tuple[Tensor, list[Cache]]]


class Block(nn.Layer):
    """Its parts have the names that the checkpoints use."""

    def __init__(self, width: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.split = [0, 0, 3 * heads, width // heads]
        self.ln_1, self.ln_2 = nn.LayerNorm(width, epsilon), nn.LayerNorm(width, epsilon)
        self.attn = nn.LayerDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.mlp = nn.LayerDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor, visible: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        query, key, value = self.attn["c_attn"](self.ln_1(x)).reshape(self.split).split(3, axis=2)
        key, value = opsmith.concat([cache[0], key], 1), opsmith.concat([cache[1], value], 1)
        x = x + self.attn["c_proj"](F.scaled_dot_product_attention(query, key, value, visible).flatten(2))
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate=True)), (key, value)


class GPT2(nn.Layer):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        if (config.get("model_type"), config.get("activation_function")) != ("gpt2", "gelu_new"):
            raise ValueError("its config.json is not that of a GPT-2")
        width, heads, epsilon = config["n_embd"], config["n_head"], config["layer_norm_epsilon"]
        self.context, self.end, self.head_shape = config["n_positions"], config["eos_token_id"], [heads, width // heads]
        self.wte, self.wpe = nn.Embedding(config["vocab_size"], width), nn.Embedding(self.context, width)
        self.h = nn.LayerList(Block(width, heads, epsilon) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, epsilon)

    def forward(self, tokens: Tensor, caches: list[Cache]) -> tuple[Tensor, list[Cache]]:
        """The logits of the token after `tokens`, which follow those in the caches, and the longer caches."""
        past = opsmith.shape(caches[0][0])[1]
        places = opsmith.arange(past + opsmith.shape(tokens)[1])
        own = places[past:]
        x, visible, grown = self.wte(tokens) + self.wpe(own), places <= own.unsqueeze(1), []
        for block, cache in zip(self.h, caches, strict=True):
            x, cache = block(x, visible, cache)
            grown.append(cache)
        return opsmith.matmul(self.ln_f(x[:, -1]), self.wte.weight, transpose_y=True), grown

    def empty_caches(self) -> list[Cache]:
        return [(opsmith.zeros([1, 0, *self.head_shape]), opsmith.zeros([1, 0, *self.head_shape])) for _ in self.h]

    def traced(self) -> Step:
        """One program for any number of new tokens, and for caches of any length."""
        cache = InputSpec([1, None, *self.head_shape])
        return jit.to_static(self.forward, input_spec=[InputSpec([1, None], "int64"), [(cache, cache)] * len(self.h)])


def generate(model: GPT2, prompt: list[int], count: int, temperature: float = 0, static: bool = False) -> Iterator[int]:
    """Up to `count` more tokens. At a temperature of 0, each is the likeliest."""
    step, tokens = model.traced() if static else model, opsmith.to_tensor([prompt])
    caches = model.empty_caches()
    for _ in range(count):
        with opsmith.no_grad():
            logits, caches = step(tokens, caches)
        tokens = opsmith.multinomial(F.softmax(logits / temperature)) if temperature else logits.argmax(1, keepdim=True)
        if tokens.item() == model.end:
            return
        yield tokens.item()


def load(name: str) -> tuple[GPT2, Tokenizer]:
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise FileNotFoundError(f"it has no {missing[0]}")
    model = GPT2(json.loads((folder / "config.json").read_text("utf-8")))
    stored = {name.removeprefix("transformer."): x for name, x in load_file(folder / "model.safetensors").items()}
    model.set_state_dict({name: stored[name] for name in model.state_dict()})
    return model, Tokenizer.from_file(str(folder / "tokenizer.json"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The oldest map in the library showed")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder (default: %(default)s)")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (default: %(default)s)")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 takes the likeliest (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--static", action="store_true", help="run the model under to_static")
    options = parser.parse_args()
    if not (options.prompt and options.tokens > 0 and options.temperature >= 0):
        parser.error("it takes a prompt, at least one token, and a temperature that is not negative")
    try:
        model, tokenizer = load(options.model)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot load {options.model}: {error}")
    prompt = tokenizer.encode(options.prompt).ids
    if len(prompt) + options.tokens > model.context:
        parser.error(f"the model sees {model.context} tokens, and the prompt takes {len(prompt)} of them")
    opsmith.seed(options.seed)
    print(options.prompt, end="", flush=True)
    stream, count, started = DecodeStream(skip_special_tokens=False), 0, time.perf_counter()
    for token in generate(model, prompt, options.tokens, options.temperature, options.static):
        print(stream.step(tokenizer, token) or "", end="", flush=True)  # a character may take several tokens
        count += 1
    print(f"\n\n{count} tokens in {time.perf_counter() - started:.1f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
