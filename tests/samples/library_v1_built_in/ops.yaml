# A library in format 1 that names built-in infer_meta functions. Never regenerate it: its code says where they were.

- op : flipped
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta}
  kernel : {func : flipped}

- op : count_along
  args : (Tensor x, IntArray axis, bool keepdim = false)
  output : Tensor(out)
  infer_meta : {func : ReduceInferMeta, param : [x, axis, keepdim]}
  kernel : {func : count_along, param : [x]}
