"""The tests try the same few inputs each time. `make fuzz` sets FUZZ_ROUNDS, and tries many new ones."""

import os
import re

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
ODD_WORDS = [
    *("", "-1", "0", "1", "7", "99999999999999999999", "1e999", "nan", "null", "none", "true", "é", "\0", "\n"),
    *"()[]{},:=%\"'-#&*|\\",
]


def examples(count):
    fixed = {"derandomize": True, "database": None} if ROUNDS == 1 else {}
    return settings(max_examples=count * ROUNDS, deadline=None, suppress_health_check=list(HealthCheck), **fixed)


@st.composite
def damaged_text(draw, text):
    """The text with a few words replaced, or a line dropped, doubled or moved."""
    rng = draw(st.randoms(use_true_random=True))  # uniform, where Hypothesis would favour the text's start
    for _ in range(draw(st.integers(1, 3))):
        if rng.random() < 0.25:
            lines = text.splitlines(keepends=True)
            line = lines.pop(rng.randrange(len(lines)))
            for _ in range(rng.randrange(3)):
                lines.insert(rng.randrange(len(lines) + 1), line)
            text = "".join(lines) or "\n"
        else:
            words = re.findall(r"\w+|\s+|.", text)
            at = rng.randrange(len(words))
            alike = [word for word in words if _kind(word) == _kind(words[at])]
            words[at] = rng.choice(alike if rng.random() < 0.6 else ODD_WORDS)
            text = "".join(words) or "\n"
    return text


def _kind(word):
    return word[0].isalpha(), word[0].isdigit()


@st.composite
def damaged_bytes(draw, data):
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=4)) + data[at + draw(st.sampled_from([0, 1, 4, len(data)])) :]
