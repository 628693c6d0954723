"""The types of the options that optimizers share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from opsmith.optimizer.lr import LRScheduler
from opsmith.regularizer import WeightDecayRegularizer
from opsmith.runtime.tensor import Tensor

LearningRate: TypeAlias = float | LRScheduler | Tensor
# Tensors, or groups: dicts with "params" and options of their own.
Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]
# A float means an L2Decay.
WeightDecay: TypeAlias = float | WeightDecayRegularizer
# One of `nn.ClipGradBy...`, or any other function from (parameter, gradient) pairs to such pairs.
GradClip: TypeAlias = Callable[[list[tuple[Tensor, Tensor]]], Iterable[tuple[Tensor, Tensor | None]]]
