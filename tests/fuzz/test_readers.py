"""Whatever a file holds, reading it gives a result or a clear error."""

import ast
import contextlib
import functools
import io
import re
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opsmith
from opsmith import static
from opsmith.cli import generate
from opsmith.jit import model_file
from opsmith.runtime.ir.core import VerifyError
from opsmith.runtime.ir.text.tokens import ParseError
from tests.conformance.catalog import OPS
from tests.fuzz.kit import damaged_bytes, damaged_text, examples
from tests.ir.test_text import round_trip, training_program

TESTS = Path(__file__).parents[1]
LIBRARY = TESTS / "runtime/sample"
CHECKPOINT = (TESTS / "samples/checkpoint_format_1.safetensors").read_bytes()
# What only a call can show: the model takes other arguments, or an unknown size does not suit an op or a condition.
RUN_TIME_REFUSAL = re.compile(
    rf"takes the arguments that it was saved with|: input .+ must be |^({'|'.join(OPS)}): |^only a one-element tensor"
)


@pytest.mark.slow
@examples(100)
@given(st.sampled_from(sorted(path.name for path in LIBRARY.glob("*.yaml"))), st.data())
def test_specs_give_findings_or_valid_python(name, data):
    text = (LIBRARY / name).read_text()
    content = data.draw(damaged_text(text).map(str.encode) | damaged_bytes(text.encode()))
    with tempfile.TemporaryDirectory() as root, contextlib.redirect_stderr(io.StringIO()) as errors:
        folder = shutil.copytree(LIBRARY, Path(root, "fuzzed"))
        (folder / name).write_bytes(content)
        if generate.gen([folder]):
            assert "error: " in errors.getvalue() and not (folder / "generated").exists()
        else:
            assert [ast.parse(path.read_bytes()) for path in folder.glob("generated/*.py")]


@functools.cache
def program_text():
    return str(training_program()[0])


@examples(150)
@given(st.data())
def test_ir_text_is_refused_or_prints_back(data):
    try:
        program = static.Program.parse(data.draw(damaged_text(program_text())))
    except (ParseError, VerifyError) as error:
        assert str(error)
    else:
        round_trip(program)


@st.composite
def checkpoints(draw):
    end = 8 + struct.unpack_from("<Q", CHECKPOINT)[0]
    header = draw(damaged_text(CHECKPOINT[8:end].decode())).encode()
    return struct.pack("<Q", len(header)) + header + CHECKPOINT[end:]


@examples(500)
@given(checkpoints() | damaged_bytes(CHECKPOINT))
def test_a_checkpoint_is_refused_or_can_be_saved_again(content):
    try:
        loaded = opsmith.load(io.BytesIO(content))
    except ValueError as error:
        assert str(error).startswith("load: ")
    else:
        opsmith.save(loaded, io.BytesIO())


class Branching(opsmith.nn.Linear):
    """It has no loop, since a damaged one may rightly never end."""

    def forward(self, x):
        y = super().forward(x)
        return {"out": y * 2 if x.sum() > 0 else -y}


@functools.cache
def saved_model():
    with tempfile.TemporaryDirectory() as root:
        opsmith.jit.save(Branching(2, 2), Path(root, "model"), [static.InputSpec([None, 2])])
        return model_file.read(Path(root, "model" + model_file.SUFFIX))


@examples(150)
@given(st.sampled_from(["program", "interface"]), st.data())
def test_a_saved_model_with_a_right_checksum_is_refused_or_runs(part, data):
    with tempfile.TemporaryDirectory() as root:
        file = Path(root, "model" + model_file.SUFFIX)
        model_file.write(file, saved_model()._replace(**{part: data.draw(damaged_text(getattr(saved_model(), part)))}))
        try:
            model = opsmith.jit.load(file)
        except ValueError as error:
            assert str(error).startswith("jit.load: ")
            return
    for sign in (1, -1):
        try:
            model(opsmith.to_tensor(sign * np.ones((1, 2), "float32")))
        except (ValueError, TypeError) as error:
            assert RUN_TIME_REFUSAL.search(str(error)), error
