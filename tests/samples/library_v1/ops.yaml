# A library as generated in format 1. Never regenerate it: it stands for the ones that users have kept.

- op : cube
  args : (Tensor x, Scalar factor = 1)
  output : Tensor(out)
  kernel : {func : cube}
  inplace : (x -> out)
  backward : cube_grad
  method : cube_v1

- op : total
  args : (Tensor[] xs, Tensor extra)
  output : Tensor[](outs)
  kernel : {func : total}
  optional : extra
  backward : auto

- op : tail
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : TailInferMeta}
  kernel : {func : tail}
  view : (x -> out)
