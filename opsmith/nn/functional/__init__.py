"""Layers' computations as plain functions."""

from opsmith.nn.functional import (
    activation,
    attention,
    common,
    conv,
    lookup,
    loss,
    noise,
    norm,
    pooling,
    probability,
    shaping,
)
from opsmith.nn.functional.activation import *  # noqa: F403
from opsmith.nn.functional.attention import *  # noqa: F403
from opsmith.nn.functional.common import *  # noqa: F403
from opsmith.nn.functional.conv import *  # noqa: F403
from opsmith.nn.functional.lookup import *  # noqa: F403
from opsmith.nn.functional.loss import *  # noqa: F403
from opsmith.nn.functional.noise import *  # noqa: F403
from opsmith.nn.functional.norm import *  # noqa: F403
from opsmith.nn.functional.pooling import *  # noqa: F403
from opsmith.nn.functional.probability import *  # noqa: F403
from opsmith.nn.functional.shaping import *  # noqa: F403

__all__: list[str] = []
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += common.__all__
__all__ += conv.__all__
__all__ += noise.__all__
__all__ += lookup.__all__
__all__ += loss.__all__
__all__ += norm.__all__
__all__ += pooling.__all__
__all__ += shaping.__all__
__all__ += probability.__all__
