# The gradients of the built-in ops. Autograd sums each back to the shape and dtype of its input.

# Constants and copies

- backward_op : assign_grad
  forward : assign (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  composite : pass_on(out_grad)

- backward_op : cast_grad
  forward : cast (Tensor x, DataType dtype) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : cast(out_grad, x.dtype())
  no_need_buffer : x

# Arithmetic

- backward_op : add_grad
  forward : add (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : add_grad(out_grad)

- backward_op : subtract_grad
  forward : subtract (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : subtract_grad(out_grad, y_grad)

- backward_op : multiply_grad
  forward : multiply (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : multiply_grad(x, y, out_grad, x_grad, y_grad)

- backward_op : negative_grad
  forward : negative (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : negative(out_grad)

- backward_op : scale_grad
  forward : scale (Tensor x, Scalar scale, Scalar bias, bool bias_after_scale) -> Tensor(out)
  args : (Tensor out_grad, Scalar scale)
  output : Tensor(x_grad)
  invoke : scale(out_grad, scale, 0.0, true)

# Matrix products

- backward_op : matmul_grad
  forward : matmul (Tensor x, Tensor y, bool transpose_x, bool transpose_y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad, bool transpose_x, bool transpose_y)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : matmul_grad(x, y, out_grad, transpose_x, transpose_y, x_grad, y_grad)

- backward_op : linear_grad
  forward : linear (Tensor x, Tensor weight, Tensor bias) -> Tensor(out)
  args : (Tensor x, Tensor weight, Tensor bias, Tensor out_grad)
  output : Tensor(x_grad), Tensor(weight_grad), Tensor(bias_grad)
  infer_meta :
    func : GeneralTernaryGradInferMeta
    param : [x, weight, bias]
  kernel :
    func : linear_grad
  composite : linear_grad(x, weight, out_grad, x_grad, weight_grad)
  optional : bias, bias_grad
  no_need_buffer : bias

# Activations

- backward_op : relu_grad
  forward : relu (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : relu_grad
  backward : auto

# Reductions

- backward_op : sum_grad
  forward : sum (Tensor x, IntArray axis, DataType dtype, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  invoke : spread(out_grad, x, axis, keepdim, false)
  no_need_buffer : x

- backward_op : mean_grad
  forward : mean (Tensor x, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  invoke : spread(out_grad, x, axis, keepdim, true)
  no_need_buffer : x

- backward_op : reduce_as_grad
  forward : reduce_as (Tensor x, Tensor target) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : expand_as(out_grad, x)
  no_need_buffer : x

- backward_op : spread_grad
  forward : spread (Tensor x, Tensor like, IntArray axis, bool keepdim, bool mean) -> Tensor(out)
  args : (Tensor out_grad, IntArray axis, bool keepdim, bool mean)
  output : Tensor(x_grad)
  composite : spread_grad(out_grad, axis, keepdim, mean)

# Views

- backward_op : reshape_grad
  forward : reshape (Tensor x, IntArray shape) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : reshape_as(out_grad, x)
  no_need_buffer : x

- backward_op : reshape_as_grad
  forward : reshape_as (Tensor x, Tensor like) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : reshape_as(out_grad, x)
  no_need_buffer : x

- backward_op : transpose_grad
  forward : transpose (Tensor x, int[] perm) -> Tensor(out)
  args : (Tensor out_grad, int[] perm)
  output : Tensor(x_grad)
  composite : transpose_grad(out_grad, perm)

- backward_op : unsqueeze_grad
  forward : unsqueeze (Tensor x, IntArray axis) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : reshape_as(out_grad, x)
  no_need_buffer : x

- backward_op : expand_as_grad
  forward : expand_as (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  invoke : reduce_as(out_grad, x)
  no_need_buffer : x

# Joining

- backward_op : stack_grad
  forward : stack (Tensor[] x, int axis) -> Tensor(out)
  args : (Tensor out_grad, int axis)
  output : Tensor[](x_grad)
  invoke : unbind(out_grad, axis)

- backward_op : unbind_grad
  forward : unbind (Tensor input, int axis) -> Tensor[](out)
  args : (Tensor[] out_grad, int axis)
  output : Tensor(input_grad)
  invoke : stack(out_grad, axis)

# Losses

- backward_op : cross_entropy_grad
  forward : cross_entropy (Tensor logits, Tensor label, Tensor weight, int64_t ignore_index, str reduction)
    -> Tensor(loss), Tensor(softmax), Tensor(total_weight)
  args : (Tensor softmax, Tensor label, Tensor weight, Tensor total_weight, Tensor loss_grad,
    int64_t ignore_index, str reduction)
  output : Tensor(logits_grad)
  infer_meta :
    func : CrossEntropyGradInferMeta
    param : [softmax, label, weight, total_weight, loss_grad, reduction]
  kernel :
    func : cross_entropy_grad
    data_type : softmax
  optional : weight
