"""Saves the part of a program that leads from some values to others, as a model like those of `jit.save`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import cast

from opsmith.jit import model_file, saving
from opsmith.jit.replay import REPLAYABLE
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import DataOp, FetchOp, ParameterOp, StateOp, TensorOp
from opsmith.runtime.ir.clone import Cloner
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.execution.executor import Executor, find_value
from opsmith.runtime.ir.execution.scope import global_scope
from opsmith.runtime.tensor import Tensor
from opsmith.static.input_spec import InputSpec

Values = Tensor | Sequence[Tensor]


def normalize_program(program: Program, feed_vars: Values, fetch_vars: Values) -> Program:
    """A clone for testing, with only the ops that lead from `feed_vars` to `fetch_vars`."""
    return _pruned("static.normalize_program", program, feed_vars, fetch_vars)[0]


def save_inference_model(
    path_prefix: str | os.PathLike[str],
    feed_vars: Values,
    fetch_vars: Values,
    executor: Executor,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
) -> None:
    """Write `normalize_program` of the main program, and the variables that it reads, to one file.

    `jit.load` reads it too. Ops have no extra attributes for `clip_extra` to remove.
    """
    caller = "static.save_inference_model"
    file = model_file.file_for(path_prefix, caller)
    _require_executor(caller, executor)
    model, feeds, fetches = _pruned(caller, program or builder.default_main_program(), feed_vars, fetch_vars)
    model.global_block().append(FetchOp(fetches))
    members, arrays = list[tuple[str, str, str]](), {}
    for op in model.global_block().walk():
        if not isinstance(op, REPLAYABLE):
            raise NotImplementedError(f"{caller}: the program has a {op.op_name}, which cannot be saved")
        if isinstance(op, (StateOp, TensorOp)):
            tensor = op.tensor if isinstance(op, TensorOp) else global_scope().variables.get(op.variable)
            if tensor is None:
                raise RuntimeError(f"{caller}: {op.result(0).name!r} has no value yet; run the startup program first")
            key = f"captured_{len(members)}"
            role = (
                "constant" if op.op_name != ParameterOp.op_name else "trainable" if op.result(0)._tracked else "frozen"
            )
            members.append((key, role, key))
            arrays[key] = tensor.numpy()
    inputs, outputs = (tuple(feeds), dict[str, Value]()), fetches[0] if len(fetches) == 1 else fetches
    interface = {
        "name": "forward",
        "inputs": model_file.encode_nest(inputs, lambda leaf: isinstance(leaf, Value), "inputs"),
        "outputs": model_file.encode_nest(outputs, lambda leaf: isinstance(leaf, Value), "outputs"),
        "members": members,
        "reads": list(arrays),
    }
    saving.write_model(file, model_file.Contents(str(model), json.dumps(interface), arrays))


def load_inference_model(
    path_prefix: str | os.PathLike[str], executor: Executor
) -> tuple[Program, list[str], list[Tensor]]:
    """A saved model as a program, the names of its feeds, and the values to fetch.

    The program holds its own tensors, at the executor's place, so loading changes no variable of the scope.
    """
    _require_executor("static.load_inference_model", executor)
    with handled_by(None):
        layer = saving.load(path_prefix)
        layer.to(executor.place)
    specs = [leaf for leaf in flatten_nest(layer._saved_arguments())[0] if isinstance(leaf, InputSpec)]
    with builder.program_guard(program := Program()):
        feeds = [builder.feed(str(spec.name), spec.meta) for spec in specs]
        results = flatten_nest(layer(*feeds))[0]
    return program, [feed.name for feed in feeds], [cast(Tensor, x) for x in results if isinstance(x, Value)]


def _require_executor(caller: str, executor: object) -> None:
    if not isinstance(executor, Executor):
        raise TypeError(f"{caller}: executor must be an Executor, got {type(executor).__name__}")


def _pruned(
    caller: str, program: Program, feed_vars: Values, fetch_vars: Values
) -> tuple[Program, list[Value], list[Value]]:
    """The new program, whose first ops are its feeds, and its own values for both lists."""
    if not isinstance(program, Program):
        raise TypeError(f"{caller}: program must be a Program, got {type(program).__name__}")
    # A value gets its name when that is first asked for, which must be before the cloning.
    given = {(value := find_value(caller, program, item)).name: value for item in flatten_nest(feed_vars)[0]}
    source, cloner = program.clone(for_test=True), Cloner()
    feeds = [find_value(caller, source, value) for value in given.values()]
    fetches = [find_value(caller, source, item) for item in flatten_nest(fetch_vars)[0]]
    if len(feeds) != len(flatten_nest(feed_vars)[0]):
        raise ValueError(f"{caller}: feed_vars repeats one of the names {list(given)}")
    model, fed = cloner.program, {}
    for value in feeds:
        model.global_block().append(data := DataOp(value.name, value.meta))
        fed[value] = data.result(0)
        fed[value].stop_gradient = value.stop_gradient
    cloner.values.update(fed)
    for op in _leading_to(source.global_block().ops, set(feeds), fetches):
        if isinstance(op, DataOp):
            raise ValueError(f"{caller}: fetch_vars depend on {op.feed_name!r}, which is not in feed_vars")
        cloner.copy_op(op, model.global_block())
        cloner.values.update(fed)  # one result of an op may be fed while another is computed
    values = cloner.values
    model._imports = {key: values[value] for key, value in source._imports.items() if value in values}
    model._originals = {old: values[own] for old, own in source._originals.items() if own in values}
    model._claim = source._claim
    return model, list(fed.values()), [values[value] for value in fetches]


def _leading_to(ops: Sequence[Operation], feeds: set[Value], fetches: Sequence[Value]) -> list[Operation]:
    """Unlike a run, this keeps an op with an effect only if it writes something that is needed."""
    aliases, needed, kept = Aliases(ops), set(fetches), []
    read = set(map(aliases.root, fetches))
    for op in reversed(ops):
        if aliases.written_by(op) & read or (set(op._results) - feeds) & needed:
            used = [*op.operands_source(), *op._captures()]
            needed.update(used)
            read.update(map(aliases.root, used))
            kept.append(op)
    return kept[::-1]
