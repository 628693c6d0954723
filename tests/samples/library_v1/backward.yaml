- backward_op : cube_grad
  forward : cube (Tensor x, Scalar factor) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, Scalar factor)
  output : Tensor(x_grad)
  composite : cube_grad(x, out_grad, factor)
