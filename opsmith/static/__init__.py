"""Programs: build them with the same code that runs eagerly, and run them with an Executor."""

from typing import TYPE_CHECKING

from opsmith.autograd.ir_backward import append_backward, gradients
from opsmith.gaps import late_names
from opsmith.nn.parameter import create_parameter
from opsmith.runtime.ir.builder import default_main_program, default_startup_program, program_guard
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.execution.executor import Executor
from opsmith.runtime.ir.execution.scope import Scope, global_scope, scope_guard
from opsmith.runtime.tensor import TensorBase as Variable
from opsmith.static.functions import create_global_var, data
from opsmith.static.input_spec import InputSpec

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "accuracy",
    "amp",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "load_program_state",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "save",
    "save_inference_model",
    "scope_guard",
    "set_program_state",
]

if TYPE_CHECKING:
    from opsmith.jit.inference import load_inference_model, normalize_program, save_inference_model
    from opsmith.static import amp, nn
    from opsmith.static.averaging import ExponentialMovingAverage
    from opsmith.static.checkpoints import load, load_program_state, save, set_program_state
    from opsmith.static.hints import BuildStrategy, CompiledProgram, cpu_places, cuda_places, name_scope
    from opsmith.static.monitoring import Print, accuracy, auc
else:
    # Most programs need few of these, so each is loaded when it is asked for.
    __getattr__ = late_names(
        globals(),
        {
            "opsmith.jit.inference": "load_inference_model normalize_program save_inference_model",
            "opsmith.static.amp": "amp",
            "opsmith.static.averaging": "ExponentialMovingAverage",
            "opsmith.static.checkpoints": "load load_program_state save set_program_state",
            "opsmith.static.hints": "BuildStrategy CompiledProgram cpu_places cuda_places name_scope",
            "opsmith.static.monitoring": "Print accuracy auc",
            "opsmith.static.nn": "nn",
        },
    )
