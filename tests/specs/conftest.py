import textwrap
from pathlib import Path

import pytest

from opsmith.codegen.load import load_specs


@pytest.fixture
def load(tmp_path):
    """load(ops, other_file=...) writes each text as <name>.yaml and loads them as one set."""

    def load(ops=None, extra_ops=(), **others):
        paths = []
        for name, content in {"ops": ops, **others}.items():
            if content is not None:
                path = tmp_path / f"{name}.yaml"
                data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
                path.write_bytes(data)
                paths.append(path)
        return load_specs(paths, extra_ops)

    return load


@pytest.fixture
def sound(load):
    """Like load, for files that must give no finding at all."""

    def sound(*args, **kwargs):
        specs, findings = load(*args, **kwargs)
        assert findings.render() == ""
        return specs

    return sound


@pytest.fixture
def expect(load):
    """expect(text, *words): each '§' in the text marks where an error must point, and there is no other.

    The error at the nth mark must hold the nth word, in its message; "?word" is its suggestion.
    """

    def expect(ops, *words, **others):
        files = {name: textwrap.dedent(text) for name, text in {"ops": ops, **others}.items()}
        marks = [
            (f"{name}.yaml", number, len(line[:column].replace("§", "")) + 1)
            for name, text in files.items()
            for number, line in enumerate(text.split("\n"), 1)
            for column, char in enumerate(line)
            if char == "§"
        ]
        specs, findings = load(**{name: text.replace("§", "").encode() for name, text in files.items()})
        places = [(Path(e.location.path).name, *e.location[1:]) for e in findings.errors]
        assert places == marks, findings.render()
        for word, error in zip(words, findings.errors, strict=True):
            assert word in error.message or word == f"?{error.suggestion}"
        return specs

    return expect
