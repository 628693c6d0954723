"""Losses over very many classes, which hold the weights of the classifier."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.nn.functional.many_classes import adaptive_log_softmax_with_loss, hsigmoid_loss
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.tensor import Tensor

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """See `functional.hsigmoid_loss`. With `is_custom`, `num_classes` counts the nodes of the tree that calls give."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if num_classes < 2 and not is_custom:
            raise ValueError(f"HSigmoidLoss: num_classes must be at least 2, got {num_classes}")
        self._num_classes, self._is_sparse = num_classes, is_sparse
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Tensor:
        tree = path_table, path_code
        return hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, *tree, self._is_sparse)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """See `functional.adaptive_log_softmax_with_loss`. Each cluster divides the features by `div_value` once more."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(a >= b or b != int(b) for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"AdaptiveLogSoftmaxWithLoss: cutoffs must be rising integers from 1 to {n_classes - 1}")
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], bias_attr if head_bias else False, is_bias=True)
        self.tail_weights: list[list[Tensor]] = []
        for cluster, (start, stop) in enumerate(itertools.pairwise(self.cutoffs)):
            width = int(in_features // div_value ** (cluster + 1))
            pair = [
                self.create_parameter(shape, weight_attr) for shape in ([in_features, width], [width, stop - start])
            ]
            self.tail_weights.append([self.add_parameter(f"tail_{cluster}_{at}", w) for at, w in enumerate(pair)])

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.head_weight, self.tail_weights
        return adaptive_log_softmax_with_loss(input, label, *weights, self.cutoffs, self.head_bias)

    def log_prob(self, input: Tensor) -> Tensor:
        """The log probabilities of all classes, for each row."""
        head = _C_ops.log_softmax(_C_ops.linear(input, self.head_weight, self.head_bias))
        tails = [
            _C_ops.log_softmax(input @ projection @ weight) + head[:, at : at + 1]
            for at, (projection, weight) in enumerate(self.tail_weights, self.shortlist_size)
        ]
        return _C_ops.concat([head[:, : self.shortlist_size], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row. As in Paddle it is a float32, as long as that is exact."""
        classes = _C_ops.argmax(self.log_prob(input), 1)
        return classes.astype("float32") if self.n_classes <= 1 << 24 else classes
