"""The tensor checker, which looks at the results of every op."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.amp.debugging.numerics import DebugMode, NonFiniteError, at_lines, elements, finding, require_mode
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import Call, mode, set_watchers
from opsmith.runtime.core.user_lines import user_lines
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import op_names
from opsmith.runtime.tensor import Tensor


class TensorCheckerConfig:
    """What `enable_tensor_checker` checks, and what it does about a finding.

    The op lists take current or legacy names, and cover those ops' gradients. Each call of `enable_tensor_checker` is
    one step, counted from 1, and `debug_step=[start, end]` checks from `start` up to but not including `end`.
    Reports go to standard error or to a file in `output_dir`, with up to `stack_height_limit` of the user's frames.
    """

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | os.PathLike[str] | None = None,
        checked_op_list: Collection[str] | None = None,
        skipped_op_list: Collection[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        caller = type(self).__name__
        self.enable, self.debug_mode = bool(enable), require_mode(caller, debug_mode)
        self.output_dir = None if output_dir is None else Path(output_dir)
        self.checked_op_list = op_names(checked_op_list, f"{caller}: checked_op_list")
        self.skipped_op_list = op_names(skipped_op_list, f"{caller}: skipped_op_list")
        is_pair = isinstance(debug_step, (list, tuple)) and [type(step) for step in debug_step] == [int, int]
        if debug_step is not None and not (is_pair and debug_step[0] < debug_step[1]):
            raise ValueError(f"{caller}: debug_step must be [start, end] with start < end, got {debug_step!r}")
        if not isinstance(stack_height_limit, int) or stack_height_limit < 0:
            raise ValueError(f"{caller}: stack_height_limit must be an int of at least 0, got {stack_height_limit!r}")
        self.debug_step, self.stack_height_limit = debug_step, stack_height_limit
        self._steps = 0


class _Checker:
    def __init__(self, config: TensorCheckerConfig) -> None:
        self.config = config

    def __call__(self, call: Call) -> None:
        config, op, forward = self.config, call.op_class.definition, call.gradient_of
        names = op.names if forward is None or forward.op is None else forward.op.names
        if names & config.skipped_op_list or (config.checked_op_list and not names & config.checked_op_list):
            return
        for name, tensor in _results(op, call.result):
            found = finding(tensor, config.debug_mode)
            if found is not None and not _is_mask(call, tensor):
                self._report(call, f"{_title(call)}: its result {name!r}, {found}{_inherited(call)}")

    def _report(self, call: Call, message: str) -> None:
        config = self.config
        built_at = [call.operation.location] if call.operation is not None and call.operation.location else []
        message = at_lines(
            list(itertools.islice(itertools.chain(built_at, user_lines()), config.stack_height_limit)), message
        )
        if config.output_dir is not None:
            config.output_dir.mkdir(parents=True, exist_ok=True)
            with (config.output_dir / f"tensor_checker.{os.getpid()}.log").open("a", encoding="utf-8") as log:
                print(message, file=log)
        if config.debug_mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise NonFiniteError(message)
        if config.output_dir is None:
            print(message, file=sys.stderr)


def _title(call: Call) -> str:
    name: str = call.op_class.op_name.partition(".")[2]
    return name if call.gradient_of is None else f"{name}, in the gradient of {call.gradient_of.name}"


def _floats(names: Sequence[str], values: Sequence[Any]) -> Iterator[tuple[str, Tensor]]:
    for name, value in zip(names, values, strict=False):
        yield from ((name, x) for x in flatten([value]) if isinstance(x, Tensor) and x.dtype.kind == "float")


def _results(op: OpDefinition, result: Any) -> Iterator[tuple[str, Tensor]]:
    names = [output.name for output in op.outputs if not output.intermediate]
    return _floats(names, result if len(names) > 1 else [result])


def _inputs(call: Call) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    """The float inputs that still hold what the op read."""
    op = call.op_class.definition
    written = op.written_names if call.op_class.inplace else set()
    for name, tensor in _floats([spec.name for spec in op.inputs], call.arguments):
        if name not in written:
            yield name, elements(tensor)


def _is_mask(call: Call, result: Tensor) -> bool:
    """Whether all that is not finite is -inf which the op was given, as attention masks are."""
    values = elements(result)
    odd = values[~np.isfinite(values)]
    if not odd.size or not np.isneginf(odd).all():
        return False
    is_asked_for = any(isinstance(value, float) and value == -math.inf for value in call.arguments)
    return is_asked_for or any(np.isneginf(given).any() for _, given in _inputs(call))


def _inherited(call: Call) -> str:
    name = next((name for name, values in _inputs(call) if not np.isfinite(values).all()), None)
    return "" if name is None else f"; its input {name!r} was not finite either"


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """From now on, check the float results of each op that this thread runs, eagerly or in a program."""
    if not isinstance(checker_config, TensorCheckerConfig):
        raise TypeError(f"enable_tensor_checker: expected a TensorCheckerConfig, got {type(checker_config).__name__}")
    disable_tensor_checker()
    checker_config._steps += 1
    steps = checker_config.debug_step
    if checker_config.enable and (steps is None or steps[0] <= checker_config._steps < steps[1]):
        set_watchers([*mode.watchers, _Checker(checker_config)])


def disable_tensor_checker() -> None:
    set_watchers(watcher for watcher in mode.watchers if not isinstance(watcher, _Checker))


def is_checking() -> bool:
    return any(isinstance(watcher, _Checker) for watcher in mode.watchers)
