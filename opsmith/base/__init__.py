"""Paddle's legacy spellings."""

from opsmith.base import backward, core, data_feeder, dygraph, executor, framework, param_attr
from opsmith.base.backward import gradients
from opsmith.base.core import CPUPlace, CUDAPlace, DenseTensor, Scope, is_compiled_with_cuda
from opsmith.base.core import DenseTensor as Tensor
from opsmith.base.data_feeder import DataFeeder, create_lod_tensor
from opsmith.base.executor import Executor, global_scope, scope_guard
from opsmith.base.flags import get_flags, set_flags
from opsmith.base.framework import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    name_scope,
    program_guard,
)
from opsmith.base.param_attr import ParamAttr
from opsmith.runtime.ir.builder import disable_static as enable_dygraph
from opsmith.runtime.ir.builder import enable_static as disable_dygraph
from opsmith.static.hints import BuildStrategy, CompiledProgram, cpu_places, cuda_places
from opsmith.utils import unique_name

__all__ = [
    "BuildStrategy",
    "CPUPlace",
    "CUDAPlace",
    "CompiledProgram",
    "DataFeeder",
    "DenseTensor",
    "Executor",
    "ParamAttr",
    "Program",
    "Scope",
    "Tensor",
    "Variable",
    "backward",
    "core",
    "cpu_places",
    "create_lod_tensor",
    "cuda_places",
    "data_feeder",
    "default_main_program",
    "default_startup_program",
    "disable_dygraph",
    "dygraph",
    "enable_dygraph",
    "executor",
    "framework",
    "get_flags",
    "global_scope",
    "gradients",
    "in_dygraph_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "is_compiled_with_cuda",
    "name_scope",
    "param_attr",
    "program_guard",
    "scope_guard",
    "set_flags",
    "unique_name",
]
