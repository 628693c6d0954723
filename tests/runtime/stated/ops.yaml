# Ops whose entries state a gradient that their bodies would not give.

- op : times
  args : (Tensor x, Tensor w, Tensor gain)
  output : Tensor(out)
  kernel : {func : times}
  backward : times_grad
  no_gradient : gain

- backward_op : times_grad
  forward : times (Tensor x, Tensor w, Tensor gain) -> Tensor(out)
  args : (Tensor w, Tensor gain, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : times(out_grad, w, gain)

- op : snap
  args : (Tensor x, float slope = 1)
  output : Tensor(out)
  composite : snap(x)
  inplace : (x -> out)
  backward : snap_grad

- backward_op : snap_grad
  forward : snap (Tensor x, float slope) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, float slope)
  output : Tensor(x_grad)
  composite : snap_grad(out, out_grad, slope)

- op : flip_sign
  args : (Tensor[] xs, Tensor shift)
  output : Tensor[](outs), Tensor(total)
  composite : flip_sign(xs, shift)
  optional : shift
  backward : flip_sign_grad

- backward_op : flip_sign_grad
  forward : flip_sign (Tensor[] xs, Tensor shift) -> Tensor[](outs), Tensor(total)
  args : (Tensor[] outs_grad, Tensor total_grad)
  output : Tensor[](xs_grad)
  composite : flip_sign_grad(outs_grad, total_grad)

- op : floored
  args : (Tensor x)
  output : Tensor(out)
  invoke : floor(x)
  backward : floored_grad

- backward_op : floored_grad
  forward : floored (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : multiply(x, out_grad)
  backward : floored_double_grad

- backward_op : floored_double_grad
  forward : floored_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor grad_x_grad)
  output : Tensor(x_grad)
  invoke : scale(grad_x_grad, 7.0, 0.0, true)

- op : fused_snap
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : fused_snap}
  composite : snap(x)
  backward : fused_snap_grad

- backward_op : fused_snap_grad
  forward : fused_snap (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : frozen
  args : (Tensor x)
  output : Tensor(out)
  invoke : negative(x)
  traits : ForwardOnlyTrait

- op : step_
  args : (Tensor param, Tensor grad, Tensor previous, Tensor skip)
  output : Tensor(param_out), Tensor(previous_out)
  composite : step(param, grad)
  inplace : (param -> param_out), (previous -> previous_out)
  optional : skip
  skip_if : skip
  traits : ForwardOnlyTrait

- op : gather_into_
  args : (Tensor total, Tensor x)
  output : Tensor(total_out)
  kernel : {func : gather_into}
  inplace : (total -> total_out)

- op : running
  args : (Tensor x, bool from_end)
  output : Tensor(out)
  invoke : cumsum(x, 0, false, false, from_end)
  backward : running_grad

- backward_op : running_grad
  forward : running (Tensor x, bool from_end) -> Tensor(out)
  args : (Tensor out_grad, bool from_end)
  output : Tensor(x_grad)
  invoke : running(out_grad, !from_end)
