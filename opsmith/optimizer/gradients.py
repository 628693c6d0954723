"""From raw gradients to those that an update takes: clipped first, and then with the decay added."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from opsmith import _C_ops
from opsmith.nn.clip import Adjustments, ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue, Pair, Scratch
from opsmith.regularizer import L1Decay, L2Decay
from opsmith.runtime.tensor import Tensor

_FUSED_CLIPS = (ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue)


class Gradients:
    """One group's gradients. The built-in clips and decays become in-place calls; any other is simply called."""

    def __init__(
        self, pairs: list[Pair], clip: Any, decay_of: Callable[[Any], Any], masters: Mapping[Any, Any], scratch: Scratch
    ) -> None:
        self.is_fixed = clip is None or type(clip) in _FUSED_CLIPS  # whether `apply` is all there is to repeat
        if not self.is_fixed:
            pairs, clip = [pair for pair in clip(pairs) if pair[1] is not None], None
        decays = [decay_of(param) for param, _ in pairs]
        self._pairs, self._adjustments, self._custom = pairs, None, {}
        if clip is None and not any(decays):
            return
        decayed = {param for (param, _), decay in zip(pairs, decays, strict=True) if decay}  # decay reaches every row
        self._adjustments = Adjustments(
            pairs, scratch, decayed if clip is None else decayed | clip._needed_whole(pairs)
        )
        if clip is not None:
            clip._plan(self._adjustments)
        for item, decay in zip(self._adjustments.items, decays, strict=True):
            l1, l2 = decay.coeff if type(decay) is L1Decay else 0.0, l2_coefficient(decay)
            if l1 or l2:
                item.weights, item.l1, item.l2 = masters.get(item.param, item.param), l1, l2 or 0.0
            elif callable(decay) and type(decay) not in (L1Decay, L2Decay):
                self._custom[item.param], self.is_fixed = decay, False
        self._adjustments.allocate(widen=True)

    def apply(self, block: Any) -> list[Pair]:
        if self._adjustments is None:
            return self._pairs
        pairs, custom = self._adjustments.apply(), self._custom
        return [(p, _C_ops.add(grad, custom[p](p, grad, block)) if p in custom else grad) for p, grad in pairs]


def ready_for_update(grad: Tensor) -> Tensor:
    """A gradient that is stored as rows, with those merged, and so in a shape that comes again at later steps."""
    rows = grad._rows
    if rows is None:
        return grad
    if rows.values.dtype.is_half:  # the sums are not rounded
        rows = rows.with_values(_C_ops.cast(rows.values, "float32"))
    return rows.merged().as_tensor()


def l2_coefficient(decay: Any) -> float | None:
    """None, unless this is plain L2 decay."""
    if type(decay) is L2Decay:
        return decay.coeff
    return None if decay is None or callable(decay) else float(decay)
