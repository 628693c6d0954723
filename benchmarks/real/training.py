"""Whole training steps with Adam, against PyTorch."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.case import Case
from benchmarks.models import Model
from benchmarks.real.networks import bert_layers, causal_transformer, mobilenet_v2, resnet50
from benchmarks.steps import training_step


def _bert_tagger(library: Any) -> Any:
    nn = library.nn
    return nn.Sequential(bert_layers(library, count=2), nn.Linear(768, 10), nn.Flatten(0, 1))


BERT = Model("BERT-base training, 2 layers, batch 4 x 128", (4, 128, 768), network=_bert_tagger)
CAUSAL = Model(
    "Causal transformer training, 4 layers, width 256, 1,024 tokens",
    (1, 1024),
    network=causal_transformer,
    takes_words=True,
)
RESNET = Model("ResNet-50 training, batch 8, 128x128", (8, 3, 128, 128), network=resnet50)
MOBILENET = Model("MobileNetV2 training, batch 8, 128x128", (8, 3, 128, 128), network=mobilenet_v2)


def cases() -> list[Case]:
    every_mode, channels_last = ("torch", "torch:compile"), ("torch:channels_last",)
    rows = (
        (BERT, 1.2, every_mode),
        (CAUSAL, 1.3, every_mode),
        (RESNET, 1.8, channels_last),
        (MOBILENET, 2.5, channels_last),
    )
    return [
        Case(model.label, target, {name: partial(training_step, name, model) for name in ("opsmith:to_static", *peers)})
        for model, target, peers in rows
    ]
