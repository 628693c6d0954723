"""The `opsmith` command as a whole process, against the time that PyYAML needs just to read the same files.

OPSMITH_PADDLE_SPECS names a copy of PaddlePaddle's spec folder (paddle/phi/ops/yaml). Without one, only made-up
specs are used.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from benchmarks.case import Case, Work

IR_SET = ["ops", "backward", "fused_ops", "fused_backward", "op_compat"]
IR_SET += [f"inconsistent/{name}" for name in ("static_ops", "static_backward", "update_ops")]
PAIR = (
    """
- op : blend{n}
  args : (Tensor x, Tensor y, Tensor mask, float weight = 0.5f, int[] axes = {{0, 1}}, str edge = "wrap")
  output : Tensor(out), Tensor(scratch)
  infer_meta :
    func : BlendInferMeta
    param : [x, y, axes]
  kernel :
    func : blend{n}
    data_type : x
  optional : mask
  intermediate : scratch
  inplace : (x -> out)
  backward : blend{n}_grad
""",
    """
- backward_op : blend{n}_grad
  forward : blend{n} (Tensor x, Tensor y, Tensor mask, float weight) -> Tensor(out), Tensor(scratch)
  args : (Tensor y, Tensor scratch, Tensor out_grad, float weight)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : BlendGradInferMeta
  kernel :
    func : blend{n}_grad
""",
)
Files = Callable[[Path], list[Path]]


def _made_up(entries: int, folder: Path) -> list[Path]:
    paths = [folder / "ops.yaml", folder / "backward.yaml"]
    for path, template in zip(paths, PAIR, strict=True):
        path.write_text("".join(template.format(n=n) for n in range(entries // 2)))
    return paths


def _command(verb: str, files: Files) -> Work:
    scratch = tempfile.TemporaryDirectory()
    command = [sys.executable, "-m", "opsmith", verb, *map(str, files(Path(scratch.name)))]

    def run() -> None:
        with tempfile.TemporaryDirectory(dir=scratch.name) as out:
            options = ["--out", out, "--keep-going"] if verb == "gen" else []
            done = subprocess.run(command + options, capture_output=True, text=True, check=False)
        if done.returncode > (verb == "check") or "Traceback" in done.stderr:  # Paddle's specs have findings
            raise RuntimeError(done.stderr)

    return run


def _safe_load(files: Files) -> Work:
    scratch = tempfile.TemporaryDirectory()
    paths = files(Path(scratch.name))
    return lambda: (scratch, [yaml.safe_load(path.read_bytes()) for path in paths])


def cases() -> list[Case]:
    small, large = partial(_made_up, 1000), partial(_made_up, 10_000)
    label, files = "1,000 made-up entries", small
    if corpus := os.environ.get("OPSMITH_PADDLE_SPECS"):
        label, files = "Paddle's IR set", partial(lambda _: [Path(corpus, f"{name}.yaml") for name in IR_SET])
    found = []
    for verb, target in (("check", 1), ("gen", 0.5)):
        reading = {"opsmith": partial(_command, verb, files), "yaml:safe_load": partial(_safe_load, files)}
        growth = {"opsmith": partial(_command, verb, large), "opsmith:1,000": partial(_command, verb, small)}
        found += [Case(f"{verb}, {label}", target, reading), Case(f"{verb}, 10,000 entries", 1 / 12, growth)]
    return found
