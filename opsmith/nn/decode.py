"""Decoding a sequence step by step, as by beam search."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple, cast

from opsmith import _C_ops
from opsmith.nn.layer.stepping import (
    Nest,
    collect,
    first_tensor,
    full_beside,
    map_nest,
    size_of,
    swap_leading,
    where_rows,
)
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor

__all__ = ["BeamSearchDecoder", "dynamic_decode"]

_IMPOSSIBLE = -1e9  # a finite score, so that beams which are not in use yet still have an order


class Decoder:
    """What `dynamic_decode` drives."""

    def initialize(self, inits: Nest) -> tuple[Nest, Nest, Tensor]:
        """The first inputs, the first states, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    def step(self, time: Tensor, inputs: Nest, states: Nest, **kwargs: object) -> tuple[Nest, Nest, Nest, Tensor]:
        """The outputs, the next states, the next inputs, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def finalize(self, outputs: Nest, final_states: Nest, sequence_lengths: Tensor | None) -> tuple[Nest, Nest]:
        """The outputs and states to return, from outputs that are stacked by step. It need not be defined."""
        raise NotImplementedError(f"{type(self).__name__} does not define finalize")

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` remembers what has finished, as it must if it reorders the sequences."""
        return False


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences for each item of a batch.

    `embedding_fn` turns tokens into the cell's inputs, and `output_fn` turns its outputs into logits. The cell sees
    batch * beam_size rows, so pass any other tensor that it reads through `tile_beam_merge_with_batch`.
    """

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Nest
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Callable[..., tuple[Nest, Nest]],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Nest] | None = None,
        output_fn: Callable[[Nest], Tensor] | None = None,
    ) -> None:
        if beam_size < 1:
            raise ValueError(f"BeamSearchDecoder: beam_size must be positive, got {beam_size}")
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each row of x, `beam_size` times in a row."""
        return _C_ops.flatten(_for_each_beam(x, beam_size), 0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return _for_each_beam(x, self.beam_size)

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return _C_ops.flatten(x, 0, 1)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        batch = size_of(x, 0) // self.beam_size
        return _C_ops.reshape(x, [batch, self.beam_size, *(size_of(x, axis) for axis in range(1, x.ndim))])

    def _embedded(self, tokens: Tensor) -> Nest:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Nest) -> tuple[Nest, StateWrapper, Tensor]:
        first = first_tensor(initial_cell_states, "BeamSearchDecoder: the initial states")
        shape = size_of(first, 0), self.beam_size
        tokens, lengths = (full_beside(first, shape, value, "int64") for value in (self.start_token, 0))
        finished = full_beside(first, shape, False, "bool")
        # All beams start alike, so only the first may count.
        dtype = first.dtype.compute if first.dtype.kind == "float" else "float32"
        is_first = _C_ops.arange(0, self.beam_size, 1, "int64", place_of(first)) == 0
        log_probs = _C_ops.where(is_first, *(full_beside(first, shape, value, dtype) for value in (0, _IMPOSSIBLE)))
        cell_states = map_nest(self._expand_to_beam_size, initial_cell_states)
        return self._embedded(tokens), self.StateWrapper(cell_states, log_probs, finished, lengths), finished

    def step(
        self, time: Tensor, inputs: Nest, states: Nest, **kwargs: object
    ) -> tuple[OutputWrapper, StateWrapper, Nest, Tensor]:
        beams = cast(BeamSearchDecoder.StateWrapper, states)
        merged = map_nest(self._merge_batch_beams, (inputs, beams.cell_states))
        outputs, cell_states = map_nest(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        output, beams = self._beam_search_step(time, logits, cell_states, beams)
        return output, beams, self._embedded(output.predicted_ids), beams.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Nest, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        words, dtype, place = logits.shape[-1], beam_state.log_probs.dtype, place_of(logits)
        if not 0 <= self.end_token < words:
            raise ValueError(f"BeamSearchDecoder: end_token {self.end_token} is not among the logits {logits.shape}")
        # A finished beam goes on with the end token, at no cost.
        only_end = (_C_ops.arange(0, words, 1, "int64", place) != self.end_token).astype(dtype) * _IMPOSSIBLE
        log_probs = where_rows(beam_state.finished, only_end[None, None], _C_ops.log_softmax(logits.astype(dtype), -1))
        scores, best = _C_ops.flatten(log_probs + beam_state.log_probs.unsqueeze(2), 1, 2).topk(self.beam_size)
        parents, tokens = best // words, best % words
        starts = _C_ops.arange(0, size_of(best, 0), 1, "int64", place) * self.beam_size
        rows = _C_ops.flatten(parents + starts.unsqueeze(1), 0, 1)

        def inherited(x: Tensor) -> Tensor:
            return self._split_batch_beams(_C_ops.index_select(self._merge_batch_beams(x), rows, 0))

        cell_states, finished, lengths = map_nest(inherited, (next_cell_states, *beam_state[2:]))
        lengths, finished = lengths + (~finished).astype(lengths.dtype), finished | (tokens == self.end_token)
        return self.OutputWrapper(scores, tokens, parents), self.StateWrapper(cell_states, scores, finished, lengths)

    def finalize(self, outputs: Nest, final_states: Nest, sequence_lengths: Tensor | None) -> tuple[Tensor, Nest]:
        """The tokens of each beam, as [steps, batch, beam_size]."""
        _, tokens, parents = outputs
        return _C_ops.gather_tree(tokens, parents), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


def _for_each_beam(x: Tensor, beam_size: int) -> Tensor:
    return _C_ops.tile(_C_ops.unsqueeze(x, [1]), [1, beam_size, *[1] * (x.ndim - 1)])


def dynamic_decode(
    decoder: Decoder,
    inits: Nest = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: object,
) -> tuple[Nest, ...]:
    """Step a decoder until every sequence has finished, or until it has taken the step numbered `max_step_num`, from 0.

    Returns the outputs as [batch, steps, ...], the last states, and with `return_length` the lengths. With
    `impute_finished`, a sequence that has finished keeps its states. `is_test` changes nothing, since a loop saves its
    turns only for a gradient.
    """
    inputs, states, finished = decoder.initialize(inits)

    def step(carried: tuple[Nest, ...]) -> tuple[tuple[Nest, ...], Nest, Tensor]:
        time, inputs, states, finished, lengths = carried
        outputs, after, inputs, ended = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            lengths = getattr(after, "lengths", lengths)
        else:
            ended, lengths = ended | finished, lengths + (~finished).astype("int64")
            if impute_finished:
                after = map_nest(lambda new, old: where_rows(finished, old, new), after, states)
        again = ~ended.all() if max_step_num is None else ~ended.all() & (time[0] < max_step_num)
        return (time + 1, inputs, after, ended, lengths), outputs, again

    time, lengths = full_beside(finished, [1], 0, "int64"), _C_ops.full_like(finished, 0, "int64")
    first: tuple[Nest, ...] = time, inputs, states, finished, lengths
    outputs, last = collect(step, first)
    _, _, states, _, lengths = last
    with contextlib.suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, lengths)
    outputs = outputs if output_time_major else map_nest(swap_leading, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
