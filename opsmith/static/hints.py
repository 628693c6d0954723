"""What Paddle's programs tell its executor. None of it can change a result, and ours decides for itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsmith.runtime.backend import CPUPlace, CUDAPlace
from opsmith.runtime.ir.core import Program


@dataclass(slots=True)
class BuildStrategy:
    """Paddle's switches for fusion and for reusing memory. The executor does both whatever they say."""

    allow_cuda_graph_capture: bool = False
    build_cinn_pass: bool = False
    enable_addto: bool = False
    enable_auto_fusion: bool = False
    enable_inplace: bool = True
    enable_sequential_execution: bool = False
    fuse_adamw: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool = False
    fuse_bn_act_ops: bool = False
    fuse_bn_add_act_ops: bool = True
    fuse_broadcast_ops: bool = False
    fuse_elewise_add_act_ops: bool = False
    fuse_gemm_epilogue: bool = False
    fuse_relu_depthwise_conv: bool = False
    memory_optimize: bool | None = None


def CompiledProgram(program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> Program:
    """The program itself, since an Executor compiles every program."""
    if not isinstance(program_or_graph, Program):
        raise TypeError(f"CompiledProgram: expected a Program, got {type(program_or_graph).__name__}")
    require_strategy("CompiledProgram", build_strategy)
    return program_or_graph


def require_strategy(caller: str, strategy: object) -> None:
    if strategy is not None and not isinstance(strategy, BuildStrategy):
        raise TypeError(f"{caller}: build_strategy must be a static.BuildStrategy, got {type(strategy).__name__}")


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """In Paddle this labels ops for display. Here each op has the line that built it, and nothing changes."""
    yield


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """The CPU, once or `device_count` times. An Executor uses all its cores."""
    return [CPUPlace()] * (1 if device_count is None else device_count)


def cuda_places(device_ids: Sequence[int] | None = None) -> list[CUDAPlace]:
    """The process's GPU."""
    return [CUDAPlace(number) for number in ([0] if device_ids is None else device_ids)]
