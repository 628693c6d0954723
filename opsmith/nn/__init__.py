"""Layers, and the functions beneath them."""

from opsmith.nn import clip, functional, initializer, utils
from opsmith.nn.clip import *  # noqa: F403
from opsmith.nn.layer import Layer
from opsmith.nn.layers import (
    activation,
    attention,
    common,
    containers,
    conv,
    lookup,
    loss,
    noise,
    norm,
    pooling,
    probability,
    shaping,
)
from opsmith.nn.layers.activation import *  # noqa: F403
from opsmith.nn.layers.attention import *  # noqa: F403
from opsmith.nn.layers.common import *  # noqa: F403
from opsmith.nn.layers.containers import *  # noqa: F403
from opsmith.nn.layers.conv import *  # noqa: F403
from opsmith.nn.layers.lookup import *  # noqa: F403
from opsmith.nn.layers.loss import *  # noqa: F403
from opsmith.nn.layers.noise import *  # noqa: F403
from opsmith.nn.layers.norm import *  # noqa: F403
from opsmith.nn.layers.pooling import *  # noqa: F403
from opsmith.nn.layers.probability import *  # noqa: F403
from opsmith.nn.layers.shaping import *  # noqa: F403

__all__ = ["Layer", "functional", "initializer", "utils"]
__all__ += clip.__all__
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += common.__all__
__all__ += containers.__all__
__all__ += conv.__all__
__all__ += noise.__all__
__all__ += lookup.__all__
__all__ += loss.__all__
__all__ += norm.__all__
__all__ += pooling.__all__
__all__ += shaping.__all__
__all__ += probability.__all__
