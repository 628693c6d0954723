"""Spec files as people save them, files that are no specs, and the limits. All under both YAML parsers."""

import contextlib
import gc
import random

import pytest
import yaml

from opsmith.codegen.load import load_specs
from opsmith.codegen.parsing import reader

PLAIN = """\
- op : fade
  doc : Größe → 大小
  args : (Tensor x, Tensor mask, str edge = "a,b")
  output : Tensor(out)
  kernel :
    func : fade
  optional : mask, out
"""
ARGS = '(Tensor x, Tensor mask, str edge = "a,b")'


@pytest.fixture(autouse=True, params=["CSafeLoader", "SafeLoader"])
def parser(request, monkeypatch):
    if not hasattr(yaml, request.param):
        pytest.skip("PyYAML was built without libyaml")
    monkeypatch.setattr(reader, "_LOADER", getattr(yaml, request.param))


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        b"\xfe\xff" + PLAIN.encode("utf-16-be"),
        PLAIN.encode("utf-16-le"),
        PLAIN.encode("utf-32"),
        b"\0\0\xfe\xff" + PLAIN.encode("utf-32-be"),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.rstrip(),
        PLAIN.replace("\n", "  # note\n"),
        PLAIN.replace("op : ", "op\xa0: "),
        f"%YAML 1.1\n---\n{PLAIN}...\n---\n",
        PLAIN.replace(ARGS, f"'{ARGS}'").replace(": fade", ': "fade"'),
        PLAIN.replace(ARGS, '>\n    (Tensor x,\n    Tensor mask, str edge = "a,b")'),
        PLAIN.replace(ARGS, '|\n    (\n      Tensor x,\n      Tensor mask,\n      str edge = "a,b"\n    )'),
        PLAIN.replace("mask, out", "\n    - mask\n    - out"),
        PLAIN.replace("op : fade", "op : &name fade").replace("func : fade", "func : *name"),
        PLAIN.replace("  output : Tensor(out)", "  <<: [{output : Tensor, op : other}, {output : Tensor(b)}]"),
    ],
    ids=range(18),
)
def test_same_result(sound, saved):
    op = sound(saved).ops["fade"]
    assert (op.doc, op.kernel.dense.name, op.attributes[0].default.value) == ("Größe → 大小", "fade", "a,b")
    assert [(t.name, t.optional) for t in op.inputs + op.outputs] == [
        ("x", False),
        ("mask", True),
        ("out", True),
    ]


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "[]"])
def test_empty(sound, text):
    assert sound(text).ops == {}


def test_an_entry_merged_from_another(sound):
    ops = sound("- &base {op : a, args : (Tensor x), output : Tensor}\n- {<<: *base, op : b}\n").ops
    assert ops["b"].inputs == ops["a"].inputs


@pytest.mark.parametrize(
    "args",
    [
        "(Tensor x,\n\n       Tensor y,   §flot z)",
        '(str s = "é大😀", §flot z = 0)',
        "&shared   (Tensor x, §flot z)",
        "&shared # flot\n    (Tensor x, §flot z)",
        "!!str '(Tensor x, §flot z)'",
        "'(str s = \"it''s\",\n    §flot z = 0)'",
        '"(str s = \\"\\u00e9\\x20\\t\\", \\\n    §flot z = 0)"',
        ">-  # flot\n    (Tensor x,\n      §flot z)",
        "|\n    (Tensor x,\n    §flot z)\n",
    ],
)
def test_exact_place_inside_any_scalar(expect, args):
    expect(f"- op : a\n  args : {args}\n  output : Tensor\n", "?float")


def test_bad_yaml_costs_only_its_entry(expect):
    specs = expect(
        """\
        - op : a
          args : &args (Tensor x)
          output : Tensor
        - op : b
          doc : Note§: this needs quotes
          output : &lost Tensor
        - op : c
          args : *args
          output : Tensor
          §inplce : x -> out
        - op : d
          doc : §"never closed
        - {op : e, args : *args, output : *lost}
        - op : f
          kernel :
            param : §[x
          output : Tensor
        - {op : g, args : *args, output : Tensor}
        """,
        *("quote", "?inplace", "invalid YAML", "invalid YAML"),
    )
    assert (list(specs.ops), specs.left_out) == (["a", "g"], ("b", "c", "d", "e", "f"))


@pytest.mark.parametrize(
    ("content", "line", "word"),
    [
        (b"\x89PNG\r\n\0\0", 1, "binary"),
        ("- op : a\n  doc : Größe\n".encode("latin-1"), 2, "UTF-8"),
        (b"\xef\xbb\xbf- op : a\n\xf6", 2, "0xf6 is not valid UTF-8"),
        ("- op : a\n".encode("utf-16") + b"x", 2, "0x78 is not valid UTF-16"),
        (b"- op : a\n  doc : \x1b[0m\n", 2, "U+001B"),
        (b"op : a\n", 1, "list of entries"),
        (b"- a\n", 1, "mapping"),
        (b"- !!python/object:os.system {}\n", 1, "tag"),
        (b"- &a [*a]\n", 1, "alias"),
        (b"```yaml\n", 1, "Markdown"),
        (b"- op : a\n  doc : `x` squared\n", 2, "starts with '`'"),
        (b"- <<: 1\n", 1, "merges mappings"),
        pytest.param(b"#" * (16 * 2**20 + 1), 1, "limit of 16 MiB", id="size"),
        pytest.param(b"[" * 100_000, 1, "limit of 32", id="depth"),
        pytest.param(
            "- &a0 []\n" + "".join(f"- &a{i + 1} [*a{i}]\n" for i in range(40)),
            32,
            "limit of 32",
            id="alias depth",
        ),
        pytest.param(
            "- &a0 []\n" + "".join(f"- &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(20)),
            7,
            "limit of 16 MiB",
            id="alias explosion",
        ),
    ],
)
def test_refused(load, content, line, word):
    specs, findings = load(content)
    (error,) = findings
    assert (error.location.line, specs.ops) == (line, {})
    assert word in error.message


def test_paths_that_are_no_files(tmp_path):
    _, findings = load_specs([tmp_path / "absent.yaml", tmp_path])
    assert ["cannot read" in error.message for error in findings.errors] == [True, True]


def test_a_file_named_twice_is_read_once(tmp_path):
    (tmp_path / "a.yaml").write_text(PLAIN, encoding="utf-8")
    specs, findings = load_specs([tmp_path / "a.yaml", f"{tmp_path}/./a.yaml"])
    assert (list(specs.ops), len(findings)) == (["fade"], 0)


def test_the_collector_is_left_as_it_was(sound):
    sound(PLAIN)
    assert gc.isenabled()
    with contextlib.ExitStack() as stack:
        stack.callback(gc.enable)
        gc.disable()
        sound(PLAIN)
        assert not gc.isenabled()


DAMAGEABLE = """\
- op : a
  args : &args (Tensor x, Tensor[] xs, Scalar k = 1.0f/2, int[] n = {1}, str s = "z")
  output : Tensor(out), Tensor[](parts){xs.size() - 1}
  kernel : {func : "a {dense, dense -> dense, dense}", param : [x, k], data_type : x}
  inplace : (x -> out)
  backward : a_grad
- backward_op : a_grad
  forward : a (Tensor x, Tensor[] xs, Scalar k) -> Tensor(out), Tensor[](parts)
  args : >
    (Tensor out_grad, Scalar k)
  output : Tensor(x_grad)
  invoke : b(out_grad, k, out_grad.dtype())
- {op : b, args : '(Tensor x, Scalar k, DataType t)', output : Tensor}
"""


def test_random_damage_never_raises_and_leaves_a_consistent_set(load, sound):
    assert len(sound(DAMAGEABLE).ops) == 3
    rng = random.Random(0)
    for _ in range(300):
        text = DAMAGEABLE
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *"()[]{},:->=\"'\\&*!|#? \t\n0x_"]) + text[at + rng.randrange(4) :]
        specs, findings = load(text.encode())
        assert findings.render().count(": error: ") >= bool(specs.left_out), text
        for op in specs.ops.values():
            assert op.backward is None or specs.gradients[op.name].spec.forward.op.text == op.name, text
            assert op.forward is None or specs.gradients[op.forward.op.text].spec is op, text
            assert op.invoke is None or op.invoke.callee.text in specs.ops, text
