"""Sharing memory with PyTorch."""

import numpy as np
import pytest
import torch

import opsmith
from opsmith.runtime import ALL_DTYPES


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_there_and_back_without_a_copy(dtype):
    theirs = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype.name))[1:, ::2].T
    for source in (theirs, torch.utils.dlpack.to_dlpack(theirs)):
        ours = opsmith.from_dlpack(source)
        assert (ours.dtype, ours.data_ptr(), ours.tolist()) == (dtype, theirs.data_ptr(), theirs.tolist())
        for back in (torch.from_dlpack(ours), torch.from_dlpack(opsmith.to_dlpack(ours))):
            assert (back.dtype, back.data_ptr(), back.stride()) == (theirs.dtype, theirs.data_ptr(), theirs.stride())


def test_overlapping_slices_update_as_if_copied():
    theirs = torch.ones(100)
    opsmith.from_dlpack(theirs[1:]).add_(opsmith.from_dlpack(theirs[:-1]))
    assert theirs.tolist() == [1] + [2] * 99


def test_a_reversed_tensor_arrives():
    assert torch.from_dlpack(opsmith.from_numpy(np.arange(3.0)[::-1])).tolist() == [2, 1, 0]
