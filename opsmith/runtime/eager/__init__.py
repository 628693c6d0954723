"""One call, run now: dispatch, in-place forms, groups, and the methods of tensors."""
