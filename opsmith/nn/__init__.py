"""Layers, and the functions beneath them."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.nn import clip, decode, functional, initializer, utils
from opsmith.nn.clip import *  # noqa: F403
from opsmith.nn.decode import *  # noqa: F403
from opsmith.nn.layer import (
    activation,
    common,
    container,
    conv,
    distance,
    dropouts,
    generated,
    interpolation,
    loss,
    many_classes,
    margin_losses,
    norm,
    padding,
    pooling,
    rnn,
    sequence_losses,
    transformer,
)
from opsmith.nn.layer.activation import *  # noqa: F403
from opsmith.nn.layer.common import *  # noqa: F403
from opsmith.nn.layer.container import *  # noqa: F403
from opsmith.nn.layer.conv import *  # noqa: F403
from opsmith.nn.layer.distance import *  # noqa: F403
from opsmith.nn.layer.dropouts import *  # noqa: F403
from opsmith.nn.layer.generated import *  # noqa: F403
from opsmith.nn.layer.interpolation import *  # noqa: F403
from opsmith.nn.layer.layers import Layer
from opsmith.nn.layer.loss import *  # noqa: F403
from opsmith.nn.layer.many_classes import *  # noqa: F403
from opsmith.nn.layer.margin_losses import *  # noqa: F403
from opsmith.nn.layer.norm import *  # noqa: F403
from opsmith.nn.layer.padding import *  # noqa: F403
from opsmith.nn.layer.pooling import *  # noqa: F403
from opsmith.nn.layer.rnn import *  # noqa: F403
from opsmith.nn.layer.sequence_losses import *  # noqa: F403
from opsmith.nn.layer.transformer import *  # noqa: F403
from opsmith.nn.parameter import Parameter
from opsmith.spellings.calls import respell_module
from opsmith.spellings.layers import respell_layers
from opsmith.spellings.table import LAYER_NAMES

__all__ = ["Layer", "Parameter", "functional", "initializer", "utils"]
__all__ += clip.__all__
__all__ += decode.__all__
__all__ += activation.__all__
__all__ += common.__all__
__all__ += container.__all__
__all__ += conv.__all__
__all__ += generated.__all__
__all__ += loss.__all__
__all__ += distance.__all__
__all__ += dropouts.__all__
__all__ += many_classes.__all__
__all__ += margin_losses.__all__
__all__ += norm.__all__
__all__ += interpolation.__all__
__all__ += padding.__all__
__all__ += pooling.__all__
__all__ += rnn.__all__
__all__ += sequence_losses.__all__
__all__ += transformer.__all__
if not TYPE_CHECKING:  # `activation` lists some generated layers too
    __all__ = sorted(set(__all__))
    respell_layers(Layer, [globals()[name] for name in __all__])
    respell_module(globals(), __all__, LAYER_NAMES)

if TYPE_CHECKING:
    from opsmith.nn import init as init
else:
    __getattr__ = late_names(globals(), {"opsmith.nn.init": "init"})
