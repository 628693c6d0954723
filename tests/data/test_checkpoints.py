import io
import json
import math
import os
import pickle
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import opsmith
from opsmith import nn
from opsmith.runtime import ALL_DTYPES
from opsmith.serialization.replacing import replacing

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint_format_1.safetensors"


def saved(obj):
    file = io.BytesIO()
    opsmith.save(obj, file)
    return file.getvalue()


def round_trip(obj, **options):
    return opsmith.load(io.BytesIO(saved(obj)), **options)


def test_plain_values_keep_their_types():
    obj = {
        1: [True, 1, 1.0, None],
        "1": (-math.inf, 2**80, "\ud800é"),
        (None, 2.5): {"tensor": "x"},
        "": [(), {}, -0.0],
    }
    assert repr(round_trip(obj)) == repr(obj)
    assert math.isnan(round_trip(math.nan))
    assert repr(round_trip([np.float32(0.1), np.uint64(3)])) == repr([np.float32(0.1), np.uint64(3)])


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_tensors_and_arrays_of_any_layout(dtype):
    base = np.arange(12).reshape(3, 4).astype(dtype.numpy)
    arrays = [base, base.T, base[::-1, ::2], base[1, 1, ...], base[:0]]
    tensors, plain = round_trip([list(map(opsmith.from_numpy, arrays)), arrays])
    for array, tensor, other in zip(arrays, tensors, plain, strict=True):
        assert isinstance(tensor, opsmith.Tensor) and other.flags.writeable
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
        np.testing.assert_array_equal(other, array, strict=True)


def test_a_shared_tensor_is_stored_once_and_clashing_names_stay_apart():
    tied, a, b, c = (opsmith.to_tensor([float(n)]) for n in range(4))
    obj = {"x": tied, "y": tied, "a/b": a, "a": {"b": b}, "__metadata__": c}
    loaded = round_trip(obj)
    assert loaded["x"] is loaded["y"]
    assert [t.item() for t in (loaded["a/b"], loaded["a"]["b"], loaded["__metadata__"])] == [1, 2, 3]
    assert type(round_trip(obj, return_numpy=True)["x"]) is np.ndarray


def test_a_model_is_a_plain_safetensors_file(tmp_path):
    model, other, path = nn.Linear(2, 3), nn.Linear(2, 3), tmp_path / "new" / "folder" / "net.pdparams"
    opsmith.save(model.state_dict(), path)
    other.set_state_dict(opsmith.load(str(path)))
    assert other.weight.tolist() == model.weight.tolist() == safetensors.numpy.load_file(path)["weight"].tolist()
    safetensors.numpy.save_file({"w": np.ones(2)}, path)
    assert opsmith.load(path)["w"].tolist() == [1, 1]


def test_a_stream_holds_several():
    file = io.BytesIO(saved(np.arange(3)) + saved("second"))
    assert [opsmith.load(file).tolist(), opsmith.load(file)] == [[0, 1, 2], "second"]


def test_the_sample_of_format_1_loads():
    loaded = opsmith.load(SAMPLE)
    weight, tied = loaded.pop("model").values()
    assert weight is tied and weight.name == "w" and weight.dtype == "bfloat16" and weight.tolist() == [[1, 2], [3, 4]]
    assert loaded.pop("order").tolist() == [2, 0, 1]
    assert repr(loaded) == repr({7: (math.inf, None, [True, "text", 0.5]), "rate": np.float32(0.25)})


def test_what_cannot_be_stored_is_named_and_nothing_is_written(tmp_path):
    loop = []
    loop.append(loop)
    for obj, message in [
        ({"a": [0, {1}]}, r"set at obj\['a'\]\[1\]"),
        ([np.array(["text"])], r"array of <U4 at obj\[0\]"),
        (nn.Identity(), "state_dict"),
        (loop, "contains itself"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            opsmith.save(obj, tmp_path / "folder" / "file")
    assert not list(tmp_path.iterdir())
    with pytest.raises(NotImplementedError, match="use_binary_format"):
        opsmith.save(1, tmp_path / "file", use_binary_format=True)
    with pytest.raises(TypeError, match="binary mode"):
        opsmith.save(1, io.StringIO())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("no space left")

    path = tmp_path / "file"
    opsmith.save("old", path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        opsmith.save("new", path)
    assert opsmith.load(path) == "old" and list(tmp_path.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    path, link = tmp_path / "file", tmp_path / "latest"
    path.touch(0o640)
    link.symlink_to(path)
    opsmith.save(5, link)
    assert opsmith.load(path) == 5 and path.stat().st_mode & 0o777 == 0o640


def test_foreign_and_damaged_files_get_clear_errors():
    def with_metadata(version, structure):
        return safetensors.numpy.save({}, {"opsmith.format": version, "opsmith.structure": json.dumps(structure)})

    for data, message in [
        (pickle.dumps({"weight": print}), "names builtins.print"),
        (b"just some text", "not a safetensors file"),
        (with_metadata("2", None), "format 2.*upgrade"),
        (with_metadata("1", {"tensor": "absent"}), "absent"),
    ]:
        with pytest.raises(ValueError, match=message):
            opsmith.load(io.BytesIO(data))
    whole = saved({"x": np.ones(3, ml_dtypes.bfloat16)})
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="cut short"):
            opsmith.load(io.BytesIO(whole[:length]))


def test_no_flipped_bit_changes_what_is_loaded():
    obj = {"w": np.arange(3, dtype="int32"), "v": np.ones((1, 2), "float32"), "epoch": 3}
    whole, refused = saved(obj), 0
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            assert repr(opsmith.load(io.BytesIO(damaged))) == repr(obj)
        except ValueError:
            refused += 1
    assert refused > 0.9 * 8 * len(whole)


def test_arrays_of_the_other_byte_order_and_of_many_pieces(tmp_path):
    array = np.arange(600_000, dtype=">i4").reshape(3, -1).T
    opsmith.save(array, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == saved(array)
    np.testing.assert_array_equal(opsmith.load(tmp_path / "file"), array)


def test_saving_copies_little_and_loading_once(tmp_path):
    base = np.ones((2000, 2000), "float32")
    state = [opsmith.from_numpy(base), opsmith.from_numpy(base.T)]
    tracemalloc.start()
    try:
        opsmith.save(state, tmp_path / "file")
        saving = tracemalloc.get_traced_memory()[1]
        loaded = opsmith.load(tmp_path / "file")
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.05 * 2 * base.nbytes and loading < 1.05 * 2 * base.nbytes
    assert [tensor.data_ptr() % 64 for tensor in loaded] == [0, 0]


def test_an_array_that_changes_on_its_way_into_a_stream_is_reported():
    array = np.zeros(3)

    class Meddling(io.BytesIO):
        def write(self, data):
            array[0] = 1
            return super().write(data)

    with pytest.raises(RuntimeError, match="changed while"):
        opsmith.save(array, Meddling())


def test_a_save_clears_what_killed_ones_left_but_not_a_running_one(tmp_path):
    recent, old = (tmp_path / f".other.opsmith-00000000-{digit * 12}.tmp" for digit in "01")
    foreign = tmp_path / ".notes.tmp"
    for path in (recent, old, foreign):
        path.touch()
    os.utime(old, (0, 0))
    with replacing(tmp_path / "running"):
        (running,) = tmp_path.glob(".running.*")
        running.with_name(running.name.replace("running", "killed")).touch()
        opsmith.save(1, tmp_path / "file")
    assert {path.name for path in tmp_path.iterdir()} == {"running", "file", recent.name, foreign.name}
