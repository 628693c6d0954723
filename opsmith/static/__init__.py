"""Programs: build them with the same code that runs eagerly, and run them with an Executor."""

import importlib
from typing import TYPE_CHECKING

from opsmith.autograd.ir_backward import append_backward, gradients
from opsmith.nn.parameter import create_parameter
from opsmith.runtime.ir.builder import default_main_program, default_startup_program, program_guard
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.execution.executor import Executor
from opsmith.runtime.ir.execution.scope import Scope, global_scope, scope_guard
from opsmith.static import nn
from opsmith.static.functions import data
from opsmith.static.input_spec import InputSpec

__all__ = [
    "Executor",
    "InputSpec",
    "Program",
    "Scope",
    "amp",
    "append_backward",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "nn",
    "program_guard",
    "scope_guard",
]

if TYPE_CHECKING:
    from opsmith.static import amp
else:

    def __getattr__(name):
        if name == "amp":  # it loads the optimizers, which many programs do not need
            return importlib.import_module("opsmith.static.amp")
        raise AttributeError(f"module 'opsmith.static' has no attribute {name!r}")
