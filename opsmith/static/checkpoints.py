"""Saves and restores a program's variables by name: parameters in one checkpoint, and other state in a second."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from opsmith import serialization
from opsmith.runtime.backend import Place, as_place
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.builtin import ParameterOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.execution.executor import Executor
from opsmith.runtime.ir.execution.scope import global_scope, overwrite
from opsmith.runtime.ops.argument_types import Array
from opsmith.runtime.tensor import Tensor, TensorBase

_PARAMETERS, _STATE = ".pdparams", ".pdopt"


def save(program: Program, model_path: str | os.PathLike[str], protocol: int = 4, **configs: str) -> None:
    """Write `model_path` + ".pdparams" and ".pdopt". The options are those of `opsmith.save`."""
    prefix, files = _prefix("static.save", model_path), {_PARAMETERS: dict[str, Array](), _STATE: dict[str, Array]()}
    for name, op in _variables("static.save", program).items():
        tensor = _held(op)
        if tensor is None:
            raise RuntimeError(f"static.save: {name!r} has no value yet; run the startup program first")
        files[_PARAMETERS if op.op_name == ParameterOp.op_name else _STATE][name] = tensor.numpy()
    for suffix, arrays in files.items():
        serialization.save(arrays, prefix + suffix, protocol, **configs)


def load(
    program: Program,
    model_path: str | os.PathLike[str],
    executor: Executor | None = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Set all the program's variables, or those in `var_list`. With no startup run, they go to the executor's place."""
    variables, state = _variables("static.load", program), load_program_state(model_path, var_list)
    if var_list is None and (missing := variables.keys() - state.keys()):
        raise ValueError(f"static.load: the files at {os.fspath(model_path)!r} lack {sorted(missing)}")
    _set("static.load", variables, state, as_place(None) if executor is None else executor.place)


def load_program_state(
    model_path: str | os.PathLike[str], var_list: Sequence[Tensor] | None = None
) -> dict[str, Array]:
    """The arrays that `save`, or Paddle's, wrote: all, or those of the variables in `var_list`."""
    prefix = _prefix("static.load_program_state", model_path).removesuffix(_PARAMETERS).removesuffix(_STATE)
    state: dict[str, Array] = serialization.load(prefix + _PARAMETERS, return_numpy=True)
    if Path(prefix + _STATE).exists():
        state |= serialization.load(prefix + _STATE, return_numpy=True)
    if var_list is None:
        return state
    if not all(isinstance(variable, TensorBase) for variable in var_list):
        raise TypeError(f"static.load_program_state: var_list must hold variables, got {var_list!r}")
    if missing := [variable.name for variable in var_list if variable.name not in state]:
        raise ValueError(f"static.load_program_state: the files at {prefix!r} lack {missing}")
    return {variable.name: state[variable.name] for variable in var_list}


def set_program_state(program: Program, state_dict: Mapping[str, Array | Tensor]) -> None:
    """Set those of the program's variables that `state_dict` names. Any other name in it gets a warning."""
    variables = _variables("static.set_program_state", program)
    if unused := state_dict.keys() - variables.keys():
        warnings.warn(f"static.set_program_state: the program has no variables called {sorted(unused)}", stacklevel=2)
    _set("static.set_program_state", variables, state_dict, as_place(None))


def _set(
    caller: str, variables: Mapping[str, StateOp | TensorOp], state: Mapping[str, Array | Tensor], place: Place
) -> None:
    """If one array does not fit, nothing changes."""
    arrays = {name: np.asarray(state[name]) for name in variables if name in state}
    for name, array in arrays.items():
        if (given := Meta(array.shape, array.dtype)) != (wanted := variables[name].result(0).meta):
            raise ValueError(f"{caller}: {name!r} must be {wanted}, got {given}")
    for name, array in arrays.items():
        if (tensor := _held(variables[name])) is None:
            global_scope().var(name).get_tensor().set(array, place)
        else:
            overwrite(tensor, array, tensor.place)


def _variables(caller: str, program: Program) -> dict[str, StateOp | TensorOp]:
    """The parameters of layers that were made in eager mode count too."""
    if not isinstance(program, Program):
        raise TypeError(f"{caller}: program must be a Program, got {type(program).__name__}")
    variables: dict[str, StateOp | TensorOp] = {}
    for op in program.global_block().ops:
        if isinstance(op, StateOp) or (isinstance(op, TensorOp) and op.op_name == ParameterOp.op_name):
            name = op.variable if isinstance(op, StateOp) else op.tensor.name
            if variables.setdefault(name, op) is not op:
                raise ValueError(f"{caller}: the program has two variables called {name!r}")
    return variables


def _held(op: StateOp | TensorOp) -> Tensor | None:
    return op.tensor if isinstance(op, TensorOp) else global_scope().variables.get(op.variable)


def _prefix(caller: str, path: str | os.PathLike[str]) -> str:
    prefix = os.fspath(path)
    if not prefix or prefix.endswith(("/", os.sep)):
        raise ValueError(
            f"{caller}: the path must end with the start of a file's name, as 'out/model' does: {prefix!r}"
        )
    return prefix
