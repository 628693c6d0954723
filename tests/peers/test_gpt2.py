"""The GPT-2 example writes what transformers does, with the same weights from Hugging Face."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import GPT2LMHeadModel

import opsmith

NAME, PROMPT, COUNT = "distilbert/distilgpt2", "The oldest map in the library showed", 12
example = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "gpt2.py"))


def test_the_same_tokens_as_transformers():
    (model, tokenizer), theirs = example["load"](NAME), GPT2LMHeadModel.from_pretrained(NAME)
    prompt = tokenizer.encode(PROMPT).ids
    options = {"max_new_tokens": COUNT, "do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    written = theirs.generate(torch.tensor([prompt]), **options)
    expected = written.sequences[0, len(prompt) :].tolist()
    assert len(expected) == COUNT
    for static in False, True:
        assert list(example["generate"](model, prompt, COUNT, static=static)) == expected

    # One program takes the prompt in two pieces.
    step, caches, programs = model.traced(), model.empty_caches(), set()
    for piece in prompt[:3], prompt[3:]:
        with opsmith.no_grad():
            logits, caches = step(opsmith.to_tensor([piece]), caches)
        programs.add(step.main_program)
    assert len(programs) == 1
    np.testing.assert_allclose(logits.numpy(), written.logits[0].numpy(), atol=1e-3)


def test_a_folder_without_the_files_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"config\.json"):
        example["load"](str(tmp_path))
