"""What type checkers and editors see of the package, which at run time loads each name when it is first used."""

from opsmith import _C_ops as _C_ops
from opsmith import _legacy_C_ops as _legacy_C_ops
from opsmith import amp as amp
from opsmith import autograd as autograd
from opsmith import base as base
from opsmith import device as device
from opsmith import distributed as distributed
from opsmith import fft as fft
from opsmith import framework as framework
from opsmith import geometric as geometric
from opsmith import incubate as incubate
from opsmith import io as io
from opsmith import jit as jit
from opsmith import linalg as linalg
from opsmith import metric as metric
from opsmith import nn as nn
from opsmith import optimizer as optimizer
from opsmith import pir as pir
from opsmith import pir_utils as pir_utils
from opsmith import profiler as profiler
from opsmith import regularizer as regularizer
from opsmith import runtime as runtime
from opsmith import signal as signal
from opsmith import static as static
from opsmith import tensor as tensor
from opsmith import testing as testing
from opsmith import text as text
from opsmith import torch as torch
from opsmith import utils as utils
from opsmith import version as version
from opsmith import vision as vision
from opsmith._api import *  # noqa: F403
from opsmith.aliasing import install_as_paddle as install_as_paddle
from opsmith.base import get_flags as get_flags
from opsmith.base import set_flags as set_flags
from opsmith.base.data_feeder import batch as batch
from opsmith.base.initializer import LazyGuard as LazyGuard
from opsmith.device import is_compiled_with_cinn as is_compiled_with_cinn
from opsmith.device import is_compiled_with_custom_device as is_compiled_with_custom_device
from opsmith.device import is_compiled_with_rocm as is_compiled_with_rocm
from opsmith.device import is_compiled_with_xpu as is_compiled_with_xpu
from opsmith.distributed import DataParallel as DataParallel
from opsmith.hapi import flops as flops
from opsmith.hapi import summary as summary
from opsmith.serialization import load as load
from opsmith.serialization import save as save
from opsmith.tensor import *  # noqa: F403
from opsmith.tensor.facts import Size as Size
from opsmith.utils.installation import disable_signal_handler as disable_signal_handler

__version__: str
