"""What Paddle keeps under this name. Each module is imported when it is first used."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names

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

if not TYPE_CHECKING:
    __getattr__ = late_names(
        globals(),
        {
            "opsmith.geometric": "segment_max segment_mean segment_min segment_sum",
            "opsmith.incubate.functions": "identity_loss softmax_mask_fuse softmax_mask_fuse_upper_triangle",
            "opsmith.incubate.graph": "graph_khop_sampler graph_reindex graph_sample_neighbors graph_send_recv",
            "opsmith.incubate.nn": "nn",
            "opsmith.incubate.optimizer": "optimizer",
            "opsmith.optimizer.averaging": "LookAhead ModelAverage",
        },
    )


def __dir__() -> list[str]:
    return sorted(__all__)
