# A library that uses each part of the author's contract once.

- op : squash
  args : (Tensor x, float limit = 2)
  output : Tensor(out)
  kernel : {func : squash}
  inplace : (x -> out)
  backward : squash_grad

- op : blend
  args : (Tensor x, Tensor y, Tensor gate, float lambda = 0.25, str edge = "soft")
  output : Tensor(mixed), Tensor(gap)
  kernel : {func : blend}
  optional : gate
  promote : x, y
  backward : auto

- op : halve_steps
  args : (Tensor x, int steps = 1)
  output : Tensor(out)
  kernel : {func : halve_steps}

- op : drift_
  args : (Tensor param, Tensor grad, Tensor rate, Tensor count, Tensor stop, float pull = 0)
  output : Tensor(param_out), Tensor(count_out)
  kernel : {func : drift, param : [param, grad, rate, count, pull], data_type : param}
  scalars : rate, count
  optional : stop
  skip_if : stop
  inplace : (param -> param_out), (count -> count_out)

- op : shift_all
  args : (Tensor[] xs, Tensor by, float[] factors = {1})
  output : Tensor[](outs)
  kernel : {func : shift}
  inplace : (xs -> outs)
  backward : auto

- op : pick
  args : (Tensor x, int[] columns)
  output : Tensor(out)
  infer_meta : {func : PickInferMeta}
  kernel : {func : pick}

- op : mirror
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : UnchangedInferMeta}
  kernel : {func : mirror}
  inplace : (x -> out)

- op : odd_rows
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : OddRowsInferMeta}
  kernel : {func : odd_rows}
  view : (x -> out)

- op : positives
  args : (Tensor x)
  output : Tensor(out)
  infer_meta : {func : PositivesInferMeta}
  kernel : {func : positives}

- op : double
  args : (Tensor x)
  output : Tensor(out)
  invoke : scale(x, 2)
  inplace : (x -> out)

- op : power_of
  args : (Tensor x, Scalar exponent)
  output : Tensor(out)
  kernel : {func : power_of}
