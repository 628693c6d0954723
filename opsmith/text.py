"""Decoding the tags of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opsmith import _C_ops
from opsmith.gaps import late_names
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor

__all__ = ["ViterbiDecoder", "viterbi_decode"]


def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The best score of each sequence, and the tags that give it, padded with zeros to the longest length.

    `potentials` is [batch, steps, tags], and `transition_params[i, j]` scores tag j after tag i. With
    `include_bos_eos_tag`, its last row also scores the first tag, and the row before that the last tag.
    """
    scores, path = _C_ops.viterbi_decode(potentials, transition_params, lengths, include_bos_eos_tag)
    return named(scores, name), path


class ViterbiDecoder(Layer):
    """`viterbi_decode` with these transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag, self.name)


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
