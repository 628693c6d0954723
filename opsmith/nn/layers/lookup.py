"""Embeddings."""

from __future__ import annotations

from typing import Any

from opsmith.nn.functional.lookup import embedding, padding_row, refuse_options
from opsmith.nn.layer import Layer
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.tensor import Tensor

__all__ = ["Embedding"]


class Embedding(Layer):
    """A table with a trainable row for each id. `nn.functional.embedding` explains the options."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        refuse_options(sparse, scale_grad_by_freq)
        if num_embeddings <= 0 or embedding_dim <= 0:
            raise ValueError(f"Embedding: the table needs positive sizes, got {num_embeddings} by {embedding_dim}")
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr, dtype, device=device)
        # A lookup never reads this row; it is zeroed for those who share the table with another layer.
        if self.padding_idx is not None and isinstance(self.weight, Tensor):
            with no_grad():
                self.weight[self.padding_idx] = 0.0

    def forward(self, x: Any) -> Any:
        return embedding(x, self.weight, self.padding_idx, self.max_norm, self.norm_type)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}{padding}"
