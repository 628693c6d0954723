"""One input through a whole network, against PyTorch and ONNX Runtime."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import normal
from benchmarks.real.networks import bert_layers, mobilenet_v2, resnet50

Network = Callable[[Any], Any]
_ROWS: tuple[tuple[str, Network, tuple[int, ...]], ...] = (
    ("ResNet-50 inference, batch 1, 224x224", resnet50, (1, 3, 224, 224)),
    ("MobileNetV2 inference, batch 1, 224x224", mobilenet_v2, (1, 3, 224, 224)),
    ("BERT-base inference, 4 layers, 128 tokens", partial(bert_layers, count=4), (1, 128, 768)),
)


def cases() -> list[Case]:
    contenders = {
        "opsmith:to_static": _opsmith,
        "onnxruntime": _onnxruntime,
        "torch": partial(_torch, compiled=False),
        "torch:compile": partial(_torch, compiled=True),
    }
    return [
        Case(label, 1.1, {name: partial(make, network, shape) for name, make in contenders.items()})
        for label, network, shape in _ROWS
    ]


def _opsmith(network: Network, shape: tuple[int, ...]) -> Work:
    import opsmith

    net = network(opsmith)
    net.eval()
    run = opsmith.no_grad()(opsmith.jit.to_static(net))
    return partial(run, opsmith.to_tensor(normal(*shape)))


def _torch(network: Network, shape: tuple[int, ...], compiled: bool) -> Work:
    import torch

    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    net = network(torch).eval().to(memory_format=layout)
    if compiled:
        from torch._inductor import config

        config.freezing = True  # which Dynamo reads too, so it cannot be an option of this one call
        net = torch.compile(net, dynamic=False)
    work: Work = partial(torch.no_grad()(net), torch.from_numpy(normal(*shape)).contiguous(memory_format=layout))
    if compiled:
        work()
        config.freezing = False
    return work


def _onnxruntime(network: Network, shape: tuple[int, ...]) -> Work:
    import onnxruntime
    import torch

    x, model = normal(*shape), io.BytesIO()
    torch.onnx.export(network(torch).eval(), (torch.from_numpy(x),), model, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, {"x": x})
