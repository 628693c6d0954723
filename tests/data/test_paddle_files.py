"""PaddlePaddle's pickles, as written by hand here. tests/peers has those that Paddle itself writes."""

import collections
import hashlib
import io
import pickle

import numpy as np
import pytest

import opsmith
from opsmith.utils import download

WEIGHT = np.arange(6, dtype="float32").reshape(2, 3)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def loaded(content, protocol=4, **options):
    return opsmith.load(io.BytesIO(pickle.dumps(content, protocol)), **options)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_state_dict_loads_in_every_protocol(protocol):
    arrays = {
        "weight": WEIGHT,
        "by columns": np.asfortranarray(WEIGHT),
        "big-endian": WEIGHT.astype(">f8"),
        "empty": np.zeros((0, 2), "int64"),
        "0-d": np.array(True),
        "complex": WEIGHT * 1j,
    }
    names = {"StructuredToParameterName@@": {key: f"p_{key}" for key in arrays}}
    state = loaded(collections.OrderedDict(arrays | names, rate=np.float32(0.5)), protocol)
    assert list(state) == [*arrays, "rate"] and state["rate"] == 0.5 and state["weight"].name == "p_weight"
    for key, array in arrays.items():
        np.testing.assert_array_equal(state[key].numpy(), array.astype(array.dtype.name), strict=True)
    assert state["weight"].add_(state["weight"]).tolist() == (2 * WEIGHT).tolist()


def test_bfloat16_split_tensors_and_nested_ones():
    content = {
        "half": np.array([0x3FC0, 0xC000], "uint16"),
        "w@@.0": WEIGHT.ravel()[:4],
        "w@@.1": WEIGHT.ravel()[4:],
        "UnpackBigParamInfor@@": {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}},
        "nested": [Call(tuple, (("x", WEIGHT),)), Call(eval, ("data", {"data": WEIGHT})), (1, "a")],
    }
    state = loaded(content)
    assert state.keys() == {"half", "w", "nested"} and state["nested"][2] == (1, "a")
    assert (state["half"].dtype, state["half"].tolist()) == (opsmith.bfloat16, [1.5, -2])
    assert [x.tolist() for x in (state["w"], *state["nested"][:2])] == [WEIGHT.tolist()] * 3
    assert type(loaded(content, return_numpy=True)["nested"][0]) is np.ndarray


def test_no_file_runs_code(tmp_path):
    mark = tmp_path / "ran"
    refused = {
        "io.open": Call(open, (str(mark), "w")),
        "builtins.eval": Call(eval, (f"open({str(mark)!r}, 'w')",)),
        "numpy.save": Call(np.save, (str(mark), 1)),
        "dtype 'O8'": np.array([1], object),
        "dtype 'V8'": np.zeros(1, [("a", object)]),
    }
    for name, content in refused.items():
        with pytest.raises(ValueError, match=name):
            loaded({"weight": content})
    assert list(tmp_path.iterdir()) == []


def test_every_cut_of_a_file_is_refused():
    data = pickle.dumps({"weight": WEIGHT}, 2)
    for end in range(len(data)):
        with pytest.raises(ValueError, match="load: the file is"):
            opsmith.load(io.BytesIO(data[:end]))


def test_what_is_saved_for_paddle_loads_again(tmp_path):
    state = {"a": opsmith.to_tensor(WEIGHT).T, "b": opsmith.ones([2], "bfloat16")}
    for content, pick in ((state, lambda x: x), ({"model": state, "epoch": 3}, lambda x: x["model"])):
        opsmith.save(content, tmp_path / "net.pdparams", format="paddle")
        found = pick(opsmith.load(tmp_path / "net.pdparams"))
        assert {k: (t.dtype, t.tolist()) for k, t in found.items()} == {
            k: (t.dtype, t.tolist()) for k, t in state.items()
        }
    with pytest.raises(TypeError, match="cannot store a ReLU; save its state_dict"):
        opsmith.save([opsmith.nn.ReLU()], tmp_path / "net.pdparams", format="paddle")
    with pytest.raises(ValueError, match="format must be"):
        opsmith.save(state, tmp_path / "net.pdparams", format="pickle")


def test_weights_are_fetched_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "home"))
    (source := tmp_path / "net.pdparams").write_bytes(b"weights")
    with pytest.raises(ValueError, match="has the MD5 sum"):
        download.get_weights_path_from_url(source.as_uri(), "0" * 32)
    assert list((tmp_path / "home").iterdir()) == []
    path = download.get_weights_path_from_url(source.as_uri(), digest := hashlib.md5(b"weights").hexdigest())
    source.unlink()
    assert download.get_weights_path_from_url(source.as_uri(), digest) == path == str(tmp_path / "home/net.pdparams")
