- backward_op : project_grad
  forward : project (Tensor x, Tensor weight) -> Tensor(out)
  args : (Tensor x, Tensor weight, Tensor out, Tensor out_grad)
  output : Tensor(x_grad), Tensor(weight_grad)
  kernel :
    func : project_grad
  backward : auto
