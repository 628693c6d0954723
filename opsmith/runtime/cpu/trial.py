"""Asks LLVM, in a process of its own, for what it may refuse by ending the process.

Run as a script, this file is that process, and imports nothing of opsmith.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable

_SAMPLE = "define double @sample(double %x) {\n  ret double %x\n}"


class RefusedError(Exception):
    """The message is LLVM's."""


def try_target(name: str, flags: str, candidates: Iterable[str] = (), module: str = _SAMPLE) -> list[str]:
    """Generate code for `module`, and give those features among `candidates` that the target has."""
    import subprocess

    request = json.dumps([sys.path, name, flags, list(candidates), module], default=str)
    done = subprocess.run([sys.executable, "-P", __file__], input=request, capture_output=True, text=True, check=False)
    # An unknown processor or feature is only a warning to LLVM.
    if done.returncode or "not a recognized" in done.stderr:
        raise RefusedError(done.stderr.strip().partition("\n")[0] or f"LLVM ended with status {done.returncode}")
    found: list[str] = json.loads(done.stdout)
    return found


def _answer(name: str, flags: str, candidates: list[str], module: str) -> list[str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, flags, jit=True)
    machine.emit_object(llvm.parse_assembly(module))

    # LLVM has no call that lists a processor's features. But it inlines a function only into one that has them all.
    earlier = f"{flags}," if flags else ""
    probes = llvm.parse_assembly(
        "\n".join(
            f'define internal i32 @needs{i}() "target-features"="{earlier}+{feature}" {{\n'
            f"  %x = load volatile i32, ptr @word\n  ret i32 %x\n}}\n"
            f"define i32 @has{i}() {{\n  %x = call i32 @needs{i}()\n  ret i32 %x\n}}"
            for i, feature in enumerate(candidates)
        )
        + "\n@word = external global i32"
    )
    probes.triple = machine.triple
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(probes, passes)
    left = {function.name for function in probes.functions}
    return [feature for i, feature in enumerate(candidates) if f"needs{i}" not in left]


if __name__ == "__main__":
    sys.path[:], *question = json.load(sys.stdin)
    json.dump(_answer(*question), sys.stdout)
