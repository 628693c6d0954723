"""From scores to sequences of tokens, and the distance between such sequences."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.kernels.sequences.padded import check_lengths, check_like, check_tokens, lengths_of
from opsmith.runtime import Buffer, Context, Meta, arraywise, infer_meta, kernel, lowering, prange

_INDICES = ("int32", "int64")


@arraywise(dtypes=_INDICES)
def ctc_align(
    input: Array, input_length: Array | None, blank: int, merge_repeated: bool, padding_value: int
) -> tuple[Array, Array]:
    check_shape("input", input, "batch", "steps")
    positions, is_kept = np.arange(input.shape[1]), input != blank
    if input_length is not None:
        check_integers("input_length", input_length)
        is_kept &= positions < input_length.reshape(len(input), 1)
    if merge_repeated:
        is_kept[:, 1:] &= input[:, 1:] != input[:, :-1]
    lengths = is_kept.sum(1, keepdims=True)
    packed = np.take_along_axis(input, np.argsort((~is_kept).astype(np.int64), 1, stable=True), 1)
    return np.where(positions < lengths, packed, padding_value), lengths.astype(input.dtype)


@infer_meta
def GatherTreeInferMeta(ids: Meta, parents: Meta) -> Meta:
    if ids.ndim != 3:
        raise ValueError("ids must be [steps, batch, beams]")
    check_like("parents", parents, ids)
    return ids


@kernel(backend="any", dtypes=_INDICES, check_races=False)
def gather_tree(ids: Array, parents: Array, out: Array) -> None:
    steps, batch, beams = ids.shape
    for path in prange(batch * beams):
        item, beam = path // beams, path % beams
        for t in range(steps - 1, -1, -1):
            if not 0 <= beam < beams:
                raise IndexError(f"parent {beam} is out of range for {beams} beams")
            out[t, item, path % beams] = ids[t, item, beam]
            beam = parents[t, item, beam]


@infer_meta
def EditDistanceInferMeta(
    hyps: Meta, refs: Meta, hypslength: Meta | None, refslength: Meta | None
) -> tuple[Meta, Meta]:
    check_tokens("hyps", hyps)
    batch = hyps.shape[0]
    check_tokens("refs", refs, batch)
    check_lengths("hypslength", hypslength, batch)
    check_lengths("refslength", refslength, batch)
    return Meta((1,), "int64"), Meta((batch, 1), "float32")


@lowering(dtypes=_INDICES)
def edit_distance(
    ctx: Context,
    hyps: Buffer,
    refs: Buffer,
    hypslength: Buffer | None,
    refslength: Buffer | None,
    normalized: bool,
    sequencenum: Buffer,
    out: Buffer,
) -> None:
    batch, width = refs.shape
    lengths = lengths_of(ctx, hypslength, batch, hyps.shape[1]), lengths_of(ctx, refslength, batch, width)
    tokens, rows = (ctx.contiguous(x, "int64") for x in (hyps, refs)), ctx.scratch((batch, width + 1), "int64")
    ctx.launch(_levenshtein, *tokens, *lengths, normalized, out=(rows, out), work=4 * hyps.size * width)
    ctx.fill(sequencenum, batch)


@kernel(backend="any", check_races=False)
def _levenshtein(
    hyps: Array, refs: Array, hyp_lengths: Array, ref_lengths: Array, normalized: bool, rows: Array, out: Array
) -> None:
    for item in prange(len(hyps)):
        m, n, row = hyp_lengths[item], ref_lengths[item], rows[item]
        if not (0 <= m <= hyps.shape[1] and 0 <= n <= refs.shape[1]):
            raise ValueError(f"the lengths {m} and {n} of sequence {item} do not fit the tensors")
        if normalized and n == 0:
            raise ValueError(f"reference {item} is empty, so its distance cannot be normalized")
        for j in range(n + 1):
            row[j] = j
        for i in range(m):
            diagonal, row[0] = row[0], i + 1
            for j in range(n):
                replaced = diagonal + (1 if hyps[item, i] != refs[item, j] else 0)
                diagonal = row[j + 1]
                row[j + 1] = min(replaced, min(diagonal, row[j]) + 1)
        out[item, 0] = np.float32(row[n]) / np.float32(n if normalized else 1)


@infer_meta
def ViterbiDecodeInferMeta(
    potentials: Meta, transition_params: Meta, lengths: Meta, include_bos_eos_tag: bool
) -> tuple[Meta, Meta]:
    if potentials.ndim != 3 or 0 <= potentials.shape[2] < 1 + include_bos_eos_tag:
        raise ValueError(f"potentials must be [batch, steps, tags], with at least {1 + include_bos_eos_tag} tags")
    batch, _, tags = potentials.shape
    check_like("transition_params", transition_params, Meta((tags, tags), potentials.dtype))
    check_lengths("lengths", lengths, batch)
    return Meta((batch,), potentials.dtype), Meta((batch, -1), "int64")


@lowering
def viterbi_decode(
    ctx: Context,
    potentials: Buffer,
    transition_params: Buffer,
    lengths: Buffer,
    include_bos_eos_tag: bool,
    scores: Buffer,
    path: Meta,
) -> tuple[Buffer, Buffer]:
    batch, steps, tags = potentials.shape
    lengths = lengths_of(ctx, lengths, batch, steps)
    known = ctx.read(lengths)
    longest = int(known.max(initial=0))
    if longest > steps or known.min(initial=0) < 0:
        raise ValueError(f"lengths must be from 0 to {steps}, got some from {known.min()} to {longest}")
    paths, sources = ctx.scratch((batch, longest), "int64"), ctx.scratch((batch, longest, tags), "int64")
    outputs = ctx.scratch((batch, 2, tags), potentials.dtype.compute), sources, scores, paths
    inputs = potentials, transition_params, lengths, include_bos_eos_tag
    ctx.launch(_viterbi, *inputs, out=outputs, work=sources.size * tags)
    return scores, paths


@kernel(backend="any", check_bounds=False, check_races=False)
def _viterbi(
    potentials: Array,
    transitions: Array,
    lengths: Array,
    has_ends: bool,
    rows: Array,
    sources: Array,
    scores: Array,
    paths: Array,
) -> None:
    """Among paths that tie, the lower tag wins."""
    tags, zero = len(transitions), potentials.dtype.type(0)
    for item in prange(len(potentials)):
        length, best, following = lengths[item], rows[item, 0], rows[item, 1]
        for t in range(length):
            source = sources[item, t]
            for tag in range(tags):
                start = transitions[tags - 1, tag] if has_ends else zero
                following[tag], source[tag] = best[0] + transitions[0, tag] if t else start, 0
            for previous in range(1, tags if t else 0):
                for tag in range(tags):
                    score = best[previous] + transitions[previous, tag]
                    wins = score > following[tag] or score != score
                    following[tag], source[tag] = score if wins else following[tag], previous if wins else source[tag]
            for tag in range(tags):
                best[tag] = following[tag] + potentials[item, t, tag]
        scores[item], last = zero, 0
        for tag in range(tags if length else 0):
            score = best[tag] + (transitions[tags - 2, tag] if has_ends else zero)
            if tag == 0 or score > scores[item] or score != score:
                scores[item], last = score, tag
        for t in range(paths.shape[1] - 1, -1, -1):
            paths[item, t] = last if t < length else 0
            last = sources[item, t, last] if t < length else last
