"""What Paddle keeps under this name. Each module is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opsmith.geometric import segment_max, segment_mean, segment_min, segment_sum
    from opsmith.incubate import nn, optimizer
    from opsmith.incubate.functions import identity_loss, softmax_mask_fuse, softmax_mask_fuse_upper_triangle
    from opsmith.incubate.graph import graph_khop_sampler, graph_reindex, graph_sample_neighbors, graph_send_recv
    from opsmith.optimizer.averaging import LookAhead, ModelAverage

__all__ = [
    "LookAhead",
    "ModelAverage",
    "graph_khop_sampler",
    "graph_reindex",
    "graph_sample_neighbors",
    "graph_send_recv",
    "identity_loss",
    "nn",
    "optimizer",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
]

# The module that defines each of the other names.
_HOMES = {
    **dict.fromkeys(
        ["identity_loss", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"], "opsmith.incubate.functions"
    ),
    **dict.fromkeys(["LookAhead", "ModelAverage"], "opsmith.optimizer.averaging"),
    **dict.fromkeys(["segment_max", "segment_mean", "segment_min", "segment_sum"], "opsmith.geometric"),
    **dict.fromkeys(
        ["graph_khop_sampler", "graph_reindex", "graph_sample_neighbors", "graph_send_recv"], "opsmith.incubate.graph"
    ),
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
