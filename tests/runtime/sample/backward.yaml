- backward_op : squash_grad
  forward : squash (Tensor x, float limit) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, float limit)
  output : Tensor(x_grad)
  kernel : {func : squash_grad}
