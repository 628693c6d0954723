"""The files of Paddle's own `vision/models`, unmodified and with weights that Paddle saved, under `opsmith run`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opsmith
from tests.peers.harness import paddle

from tests.peers import vision_models  # isort: skip

FOLDER = Path(paddle.vision.models.__file__).parent


def test_every_file_is_listed():
    assert {path.stem for path in FOLDER.glob("[!_]*.py")} == set(vision_models.MODELS)


@pytest.mark.filterwarnings("ignore:When training")
@pytest.mark.parametrize("file", vision_models.MODELS)
def test_a_model_gives_paddles_logits_and_gradients(file, tmp_path):
    paddle.seed(0)
    model, weights, out = vision_models.build(FOLDER, file), str(tmp_path / "net.pdparams"), tmp_path / "seen"
    paddle.save(model.state_dict(), weights)
    wanted = [vision_models.observe(model, file, weights, training) for training in (False, True)]
    subprocess.run(
        [sys.executable, "-m", "opsmith", "run", vision_models.__file__, FOLDER, file, weights, out], check=True
    )
    seen = opsmith.load(out)
    assert len(seen) == 4
    for (mode, training), arrays in seen.items():
        for name, array in arrays.items():
            error = np.linalg.norm(array - wanted[training][name]) / np.linalg.norm(wanted[training][name])
            print(file, mode, training, name, error)
            # Rounding moves a few ReLUs across zero, and that changes a gradient by much more than it does the logits.
            assert error < (3e-2 if name == "gradients" else 5e-4), (mode, training, name)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_each_library_loads_the_others_file(tmp_path, dtype):
    path = str(tmp_path / "net.pdparams")
    for writer, reader, options in ((paddle, opsmith, {}), (opsmith, paddle, {"format": "paddle"})):
        state = {"weight": writer.to_tensor([[1.0, -2.0]]).astype(dtype)}
        for content, pick in ((state, lambda x: x), ({"epoch": 3, "model": state}, lambda x: x["model"])):
            for protocol in (2, 4):
                writer.save(content, path, protocol, **options)
                weight = pick(reader.load(path))["weight"]
                assert (weight.dtype, weight.astype("float32").tolist()) == (getattr(reader, dtype), [[1, -2]])
