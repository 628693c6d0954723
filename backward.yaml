# The gradients of the built-in ops. Autograd sums each back to the shape and dtype of its input.

# Constants and copies

- backward_op : assign_grad
  forward : assign (Tensor x) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  composite : pass_on(out_grad)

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

# Functions of one number

- backward_op : exp_grad
  forward : exp (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : exp_grad
  backward : auto

- backward_op : sqrt_grad
  forward : sqrt (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : sqrt_grad
  backward : auto

- backward_op : rsqrt_grad
  forward : rsqrt (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : rsqrt_grad
  backward : auto

- backward_op : reciprocal_grad
  forward : reciprocal (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : reciprocal_grad
  backward : auto

- backward_op : tanh_grad
  forward : tanh (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : tanh_grad
  backward : auto

# Functions of two numbers

- backward_op : maximum_grad
  forward : maximum (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  kernel :
    func : maximum_grad
  promote : x, y, out_grad
  backward : auto

- backward_op : minimum_grad
  forward : minimum (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  kernel :
    func : minimum_grad
  promote : x, y, out_grad
  backward : auto

- backward_op : add_n_grad
  forward : add_n (Tensor[] inputs) -> Tensor(out)
  args : (Tensor[] inputs, Tensor out_grad)
  output : Tensor[](inputs_grad){inputs.size()}
  composite : add_n_grad(inputs, out_grad)
  no_need_buffer : inputs

# Selection

- backward_op : where_grad
  forward : where (Tensor condition, Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor condition, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  kernel :
    func : where_grad
  backward : auto

- backward_op : clip_grad
  forward : clip (Tensor x, Scalar min, Scalar max) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, Scalar min, Scalar max)
  output : Tensor(x_grad)
  kernel :
    func : clip_grad
  backward : auto

# Activations

- backward_op : relu_grad
  forward : relu (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : relu_grad
  backward : auto

- backward_op : relu6_grad
  forward : relu6 (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : relu6_grad
  backward : auto

- backward_op : sigmoid_grad
  forward : sigmoid (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : sigmoid_grad
  backward : auto

- backward_op : silu_grad
  forward : silu (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : silu_grad
  backward : auto

- backward_op : gelu_grad
  forward : gelu (Tensor x, bool approximate) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, bool approximate)
  output : Tensor(x_grad)
  kernel :
    func : gelu_grad
  backward : auto

# Ranges and patterns

- backward_op : assign_out_grad
  forward : assign_out (Tensor x, Tensor output) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  composite : pass_on(out_grad)

# Random numbers

- backward_op : dropout_grad
  forward : dropout (Tensor x, Tensor seed_tensor, Scalar p, bool is_test, str mode) -> Tensor(out), Tensor(mask)
  args : (Tensor mask, Tensor out_grad, Scalar p, bool is_test, str mode)
  output : Tensor(x_grad)
  kernel :
    func : apply_dropout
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

- backward_op : max_grad
  forward : max (Tensor x, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  invoke : share_among_ties(x, out, out_grad, axis, keepdim)

- backward_op : min_grad
  forward : min (Tensor x, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  invoke : share_among_ties(x, out, out_grad, axis, keepdim)

- backward_op : share_among_ties_grad
  forward : share_among_ties (Tensor x, Tensor extreme, Tensor amount, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor extreme, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(amount_grad)
  composite : share_among_ties_grad(x, extreme, out_grad, axis, keepdim)

# Softmax

- backward_op : softmax_grad
  forward : softmax (Tensor x, int axis) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxGradInferMeta
  kernel :
    func : softmax_grad
  composite : softmax_grad(out, out_grad, axis)

- backward_op : log_softmax_grad
  forward : log_softmax (Tensor x, int axis) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxGradInferMeta
  kernel :
    func : log_softmax_grad
  composite : log_softmax_grad(out, out_grad, axis)

- backward_op : logsumexp_grad
  forward : logsumexp (Tensor x, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  composite : logsumexp_grad(x, out, out_grad, axis, keepdim)

# Products, running sums, variances and norms

- backward_op : prod_grad
  forward : prod (Tensor x, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  composite : prod_grad(x, out_grad, axis, keepdim)

- backward_op : prod_of_others_grad
  forward : prod_of_others (Tensor x, IntArray axis) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray axis)
  output : Tensor(x_grad)
  infer_meta :
    func : ProdOfOthersGradInferMeta
  kernel :
    func : prod_of_others_grad

- backward_op : cumsum_grad
  forward : cumsum (Tensor x, int axis, bool flatten, bool exclusive, bool reverse) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int axis, bool exclusive, bool reverse)
  output : Tensor(x_grad)
  composite : cumsum_grad(x, out_grad, axis, exclusive, reverse)
  no_need_buffer : x

- backward_op : var_grad
  forward : var (Tensor x, IntArray axis, bool keepdim, double correction) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray axis, bool keepdim, double correction)
  output : Tensor(x_grad)
  composite : var_grad(x, out_grad, axis, keepdim, correction)

- backward_op : std_grad
  forward : std (Tensor x, IntArray axis, bool keepdim, double correction) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, IntArray axis, bool keepdim, double correction)
  output : Tensor(x_grad)
  composite : std_grad(x, out, out_grad, axis, keepdim, correction)

- backward_op : p_norm_grad
  forward : p_norm (Tensor x, double porder, IntArray axis, bool keepdim) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad, double porder, IntArray axis, bool keepdim)
  output : Tensor(x_grad)
  composite : p_norm_grad(x, out, out_grad, porder, axis, keepdim)

# Normalisation

- backward_op : layer_norm_grad
  forward : layer_norm (Tensor x, Tensor scale, Tensor bias, float epsilon, int begin_norm_axis)
    -> Tensor(out), Tensor(mean), Tensor(inverse_std)
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor inverse_std, Tensor out_grad, float epsilon,
    int begin_norm_axis)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : LayerNormGradInferMeta
    param : [x, scale, bias, mean, inverse_std, out_grad, begin_norm_axis]
  kernel :
    func : layer_norm_grad
    param : [x, scale, mean, inverse_std, out_grad]
    data_type : x
  composite : layer_norm_grad(x, scale, bias, out_grad, epsilon, begin_norm_axis)
  optional : scale, bias, scale_grad, bias_grad
  no_need_buffer : bias

- backward_op : rms_norm_grad
  forward : rms_norm (Tensor x, Tensor scale, float epsilon, int begin_norm_axis) -> Tensor(out), Tensor(inverse_rms)
  args : (Tensor x, Tensor scale, Tensor inverse_rms, Tensor out_grad, float epsilon, int begin_norm_axis)
  output : Tensor(x_grad), Tensor(scale_grad)
  infer_meta :
    func : RmsNormGradInferMeta
    param : [x, scale, inverse_rms, out_grad, begin_norm_axis]
  kernel :
    func : rms_norm_grad
    param : [x, scale, inverse_rms, out_grad]
    data_type : x
  composite : rms_norm_grad(x, scale, out_grad, epsilon, begin_norm_axis)
  optional : scale, scale_grad

- backward_op : batch_norm_grad
  forward : batch_norm (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test,
    float epsilon, str data_format) -> Tensor(out), Tensor(saved_mean), Tensor(saved_variance)
  args : (Tensor x, Tensor scale, Tensor bias, Tensor saved_mean, Tensor saved_variance, Tensor out_grad,
    Tensor saved_mean_grad, Tensor saved_variance_grad, bool is_test, float epsilon, str data_format)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : BatchNormGradInferMeta
    param : [x, scale, bias, saved_mean, saved_variance, out_grad, saved_mean_grad, saved_variance_grad, data_format]
  kernel :
    func : batch_norm_grad
    param : [x, scale, saved_mean, saved_variance, out_grad, saved_mean_grad, saved_variance_grad, is_test, epsilon,
      data_format]
    data_type : x
  composite : batch_norm_grad(x, scale, saved_mean, saved_variance, out_grad, saved_mean_grad, saved_variance_grad,
    is_test, epsilon, data_format)
  optional : scale, bias, saved_mean_grad, saved_variance_grad, scale_grad, bias_grad
  no_need_buffer : bias

# Views

- backward_op : transpose_grad
  forward : transpose (Tensor x, int[] perm) -> Tensor(out)
  args : (Tensor out_grad, int[] perm)
  output : Tensor(x_grad)
  composite : transpose_grad(out_grad, perm)

# Basic indexing

- backward_op : subscript_grad
  forward : subscript (Tensor x, str pattern, IntArray numbers) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, str pattern, IntArray numbers)
  output : Tensor(x_grad)
  infer_meta :
    func : SubscriptGradInferMeta
    param : [x, out_grad, pattern, numbers]
  kernel :
    func : subscript_grad
    param : [out_grad, pattern, numbers]
    data_type : out_grad
  no_need_buffer : x
  backward : subscript_double_grad

- backward_op : subscript_double_grad
  forward : subscript_grad (Tensor x, Tensor grad_out, str pattern, IntArray numbers) -> Tensor(grad_x)
  args : (Tensor grad_x_grad, str pattern, IntArray numbers)
  output : Tensor(grad_out_grad)
  invoke : subscript(grad_x_grad, pattern, numbers)

- backward_op : subscript_put_grad
  forward : subscript_put (Tensor x, Tensor value, str pattern, IntArray numbers) -> Tensor(out)
  args : (Tensor out_grad, str pattern, IntArray numbers)
  output : Tensor(x_grad), Tensor(value_grad)
  composite : subscript_put_grad(out_grad, pattern, numbers, x_grad)

- backward_op : overwrite_grad
  forward : overwrite (Tensor x, Tensor value) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad), Tensor(value_grad)
  composite : overwrite_grad(out_grad, x_grad)

# Rearranging

- backward_op : roll_grad
  forward : roll (Tensor x, IntArray shifts, IntArray axis) -> Tensor(out)
  args : (Tensor out_grad, IntArray shifts, IntArray axis)
  output : Tensor(x_grad)
  composite : roll_grad(out_grad, shifts, axis)

- backward_op : tile_grad
  forward : tile (Tensor x, IntArray repeat_times) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray repeat_times)
  output : Tensor(x_grad)
  infer_meta :
    func : TileGradInferMeta
    param : [x, out_grad, repeat_times]
  kernel :
    func : tile_grad
    param : [out_grad, repeat_times]
    data_type : out_grad
  no_need_buffer : x
  backward : tile_double_grad

- backward_op : tile_double_grad
  forward : tile_grad (Tensor x, Tensor grad_out, IntArray repeat_times) -> Tensor(grad_x)
  args : (Tensor grad_x_grad, IntArray repeat_times)
  output : Tensor(grad_out_grad)
  invoke : tile(grad_x_grad, repeat_times)

- backward_op : pad_grad
  forward : pad (Tensor x, IntArray paddings, Scalar pad_value, str mode) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray paddings, str mode)
  output : Tensor(x_grad)
  infer_meta :
    func : PadGradInferMeta
    param : [x, out_grad, paddings, mode]
  kernel :
    func : pad_grad
    param : [out_grad, paddings, mode]
    data_type : out_grad
  no_need_buffer : x
  backward : pad_double_grad

- backward_op : pad_double_grad
  forward : pad_grad (Tensor x, Tensor grad_out, IntArray paddings, str mode) -> Tensor(grad_x)
  args : (Tensor grad_x_grad, IntArray paddings, str mode)
  output : Tensor(grad_out_grad)
  invoke : pad(grad_x_grad, paddings, 0.0, mode)

# Reading by index. Each op is linear, so the gradient of its gradient is the op itself.

- backward_op : index_get_grad
  forward : index_get (Tensor x, Tensor[] indices, int axis) -> Tensor(out)
  args : (Tensor x, Tensor[] indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : IndexGetGradInferMeta
    param : [x, indices, out_grad, axis]
  kernel :
    func : index_get_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  no_need_buffer : x
  backward : index_get_double_grad

- backward_op : index_get_double_grad
  forward : index_get_grad (Tensor x, Tensor[] indices, Tensor grad_out, int axis) -> Tensor(grad_x)
  args : (Tensor[] indices, Tensor grad_x_grad, int axis)
  output : Tensor(grad_out_grad)
  invoke : index_get(grad_x_grad, indices, axis)

- backward_op : gather_grad
  forward : gather (Tensor x, Tensor index, int axis) -> Tensor(out)
  args : (Tensor x, Tensor index, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : GatherGradInferMeta
    param : [x, index, out_grad, axis]
  kernel :
    func : gather_grad
    param : [index, out_grad, axis]
    data_type : out_grad
  no_need_buffer : x
  backward : gather_double_grad

- backward_op : gather_double_grad
  forward : gather_grad (Tensor x, Tensor index, Tensor grad_out, int axis) -> Tensor(grad_x)
  args : (Tensor index, Tensor grad_x_grad, int axis)
  output : Tensor(grad_out_grad)
  invoke : gather(grad_x_grad, index, axis)

- backward_op : index_select_grad
  forward : index_select (Tensor x, Tensor index, int axis) -> Tensor(out)
  args : (Tensor x, Tensor index, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : GatherGradInferMeta
    param : [x, index, out_grad, axis]
  kernel :
    func : gather_grad
    param : [index, out_grad, axis]
    data_type : out_grad
  no_need_buffer : x
  backward : index_select_double_grad

- backward_op : index_select_double_grad
  forward : index_select_grad (Tensor x, Tensor index, Tensor grad_out, int axis) -> Tensor(grad_x)
  args : (Tensor index, Tensor grad_x_grad, int axis)
  output : Tensor(grad_out_grad)
  invoke : index_select(grad_x_grad, index, axis)

- backward_op : gather_nd_grad
  forward : gather_nd (Tensor x, Tensor index) -> Tensor(out)
  args : (Tensor x, Tensor index, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : GatherNdGradInferMeta
    param : [x, index, out_grad]
  kernel :
    func : gather_nd_grad
    param : [index, out_grad]
    data_type : out_grad
  no_need_buffer : x
  backward : gather_nd_double_grad

- backward_op : gather_nd_double_grad
  forward : gather_nd_grad (Tensor x, Tensor index, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor index, Tensor grad_x_grad)
  output : Tensor(grad_out_grad)
  invoke : gather_nd(grad_x_grad, index)

- backward_op : take_along_axis_grad
  forward : take_along_axis (Tensor arr, Tensor indices, int axis) -> Tensor(out)
  args : (Tensor arr, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(arr_grad)
  infer_meta :
    func : TakeAlongAxisGradInferMeta
    param : [arr, indices, out_grad, axis]
  kernel :
    func : take_along_axis_grad
    param : [indices, out_grad, axis]
    data_type : out_grad
  no_need_buffer : arr
  backward : take_along_axis_double_grad

- backward_op : take_along_axis_double_grad
  forward : take_along_axis_grad (Tensor arr, Tensor indices, Tensor grad_out, int axis) -> Tensor(grad_arr)
  args : (Tensor indices, Tensor grad_arr_grad, int axis)
  output : Tensor(grad_out_grad)
  invoke : take_along_axis(grad_arr_grad, indices, axis)

- backward_op : embedding_grad
  forward : embedding (Tensor x, Tensor weight, int64_t padding_idx) -> Tensor(out)
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx)
  output : Tensor(weight_grad)
  infer_meta :
    func : EmbeddingGradInferMeta
    param : [x, weight, out_grad, padding_idx]
  kernel :
    func : embedding_grad
    param : [x, out_grad, padding_idx]
    data_type : out_grad
  no_need_buffer : weight
  backward : embedding_double_grad

- backward_op : embedding_double_grad
  forward : embedding_grad (Tensor x, Tensor weight, Tensor grad_out, int64_t padding_idx) -> Tensor(grad_weight)
  args : (Tensor x, Tensor grad_weight_grad, int64_t padding_idx)
  output : Tensor(grad_out_grad)
  invoke : embedding(x, grad_weight_grad, padding_idx)

- backward_op : masked_select_grad
  forward : masked_select (Tensor x, Tensor mask) -> Tensor(out)
  args : (Tensor x, Tensor mask, Tensor out_grad)
  output : Tensor(x_grad)
  infer_meta :
    func : MaskedSelectGradInferMeta
    param : [x, mask, out_grad]
  kernel :
    func : masked_select_grad
    param : [mask, out_grad]
    data_type : out_grad
  no_need_buffer : x
  backward : masked_select_double_grad

- backward_op : masked_select_double_grad
  forward : masked_select_grad (Tensor x, Tensor mask, Tensor grad_out) -> Tensor(grad_x)
  args : (Tensor mask, Tensor grad_x_grad)
  output : Tensor(grad_out_grad)
  invoke : masked_select(grad_x_grad, mask)

# Writing by index. A value that a later one overwrote gets no gradient.

- backward_op : index_put_grad
  forward : index_put (Tensor x, Tensor[] indices, Tensor value, bool accumulate, int axis) -> Tensor(out)
  args : (Tensor x, Tensor[] indices, Tensor value, Tensor out_grad, bool accumulate, int axis)
  output : Tensor(x_grad), Tensor(value_grad)
  infer_meta :
    func : IndexPutGradInferMeta
    param : [x, indices, value, out_grad, axis]
  kernel :
    func : index_put_grad
    param : [indices, out_grad, accumulate, axis]
    data_type : out_grad
  no_need_buffer : x, value
  backward : index_put_double_grad

- backward_op : index_put_double_grad
  forward : index_put_grad (Tensor x, Tensor[] indices, Tensor value, Tensor grad_out,
    bool accumulate, int axis) -> Tensor(grad_x), Tensor(grad_value)
  args : (Tensor x, Tensor[] indices, Tensor value, Tensor grad_x_grad, Tensor grad_value_grad,
    bool accumulate, int axis)
  output : Tensor(grad_out_grad)
  composite : index_put_double_grad(x, indices, value, grad_x_grad, grad_value_grad, accumulate, axis)
  optional : grad_x_grad, grad_value_grad
  no_need_buffer : x, value

- backward_op : scatter_grad
  forward : scatter (Tensor x, Tensor index, Tensor updates, bool overwrite) -> Tensor(out)
  args : (Tensor x, Tensor index, Tensor updates, Tensor out_grad, bool overwrite)
  output : Tensor(x_grad), Tensor(updates_grad)
  infer_meta :
    func : ScatterGradInferMeta
    param : [x, index, updates, out_grad]
  kernel :
    func : scatter_grad
    param : [index, out_grad, overwrite]
    data_type : out_grad
  no_need_buffer : x, updates
  backward : scatter_double_grad

- backward_op : scatter_double_grad
  forward : scatter_grad (Tensor x, Tensor index, Tensor updates, Tensor grad_out,
    bool overwrite) -> Tensor(grad_x), Tensor(grad_updates)
  args : (Tensor x, Tensor index, Tensor updates, Tensor grad_x_grad, Tensor grad_updates_grad, bool overwrite)
  output : Tensor(grad_out_grad)
  composite : scatter_double_grad(x, index, updates, grad_x_grad, grad_updates_grad, overwrite)
  optional : grad_x_grad, grad_updates_grad
  no_need_buffer : x, updates

- backward_op : put_along_axis_grad
  forward : put_along_axis (Tensor arr, Tensor indices, Tensor values,
    int axis, str reduce, bool include_self) -> Tensor(out)
  args : (Tensor arr, Tensor indices, Tensor values, Tensor out_grad, int axis, str reduce, bool include_self)
  output : Tensor(arr_grad), Tensor(values_grad)
  infer_meta :
    func : PutAlongAxisGradInferMeta
    param : [arr, indices, values, out_grad, axis, reduce]
  kernel :
    func : put_along_axis_grad
    param : [indices, out_grad, axis, reduce, include_self]
    data_type : out_grad
  no_need_buffer : arr, values
  backward : put_along_axis_double_grad

- backward_op : put_along_axis_double_grad
  forward : put_along_axis_grad (Tensor arr, Tensor indices, Tensor values, Tensor grad_out,
    int axis, str reduce, bool include_self) -> Tensor(grad_arr), Tensor(grad_values)
  args : (Tensor arr, Tensor indices, Tensor values, Tensor grad_arr_grad, Tensor grad_values_grad,
    int axis, str reduce, bool include_self)
  output : Tensor(grad_out_grad)
  composite : put_along_axis_double_grad(arr, indices, values, grad_arr_grad, grad_values_grad, axis, reduce,
    include_self)
  optional : grad_arr_grad, grad_values_grad
  no_need_buffer : arr, values

# Ranking

- backward_op : argsort_grad
  forward : argsort (Tensor x, int axis, bool descending, bool stable) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  invoke : take_along_axis_grad(x, indices, out_grad, axis)
  no_need_buffer : x

- backward_op : topk_grad
  forward : topk (Tensor x, Scalar(int) k, int axis, bool largest, bool sorted) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  invoke : take_along_axis_grad(x, indices, out_grad, axis)
  no_need_buffer : x

- backward_op : cummax_grad
  forward : cummax (Tensor x, int axis, DataType dtype) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  invoke : take_along_axis_grad(x, indices, out_grad, axis)
  no_need_buffer : x

- backward_op : cummin_grad
  forward : cummin (Tensor x, int axis, DataType dtype) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  invoke : take_along_axis_grad(x, indices, out_grad, axis)
  no_need_buffer : x

- backward_op : kthvalue_grad
  forward : kthvalue (Tensor x, int k, int axis, bool keepdim) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  composite : kthvalue_grad(x, indices, out_grad, axis)
  no_need_buffer : x

# Losses

- backward_op : cross_entropy_grad
  forward : cross_entropy (Tensor logits, Tensor label, Tensor weight, int64_t ignore_index, str reduction)
    -> Tensor(loss), Tensor(normalizer)
  args : (Tensor logits, Tensor label, Tensor weight, Tensor normalizer, Tensor loss_grad,
    int64_t ignore_index, str reduction)
  output : Tensor(logits_grad)
  infer_meta :
    func : CrossEntropyGradInferMeta
    param : [logits, label, weight, normalizer, loss_grad, reduction]
  kernel :
    func : cross_entropy_grad
    data_type : logits
  composite : cross_entropy_grad(logits, label, weight, loss_grad, ignore_index, reduction)
  optional : weight

- backward_op : nll_loss_grad
  forward : nll_loss (Tensor input, Tensor label, Tensor weight, int64_t ignore_index, str reduction, int axis)
    -> Tensor(out)
  args : (Tensor input, Tensor label, Tensor weight, Tensor out_grad, int64_t ignore_index, str reduction, int axis)
  output : Tensor(input_grad)
  infer_meta :
    func : NllLossGradInferMeta
    param : [input, label, weight, out_grad, reduction, axis]
  kernel :
    func : nll_loss_grad
    param : [label, weight, out_grad, ignore_index, reduction, axis]
    data_type : input
  optional : weight
  no_need_buffer : input
  backward : nll_loss_double_grad

- backward_op : nll_loss_double_grad
  forward : nll_loss_grad (Tensor input, Tensor label, Tensor weight, Tensor grad_out, int64_t ignore_index,
    str reduction, int axis) -> Tensor(grad_input)
  args : (Tensor label, Tensor weight, Tensor grad_input_grad, int64_t ignore_index, str reduction, int axis)
  output : Tensor(grad_out_grad)
  invoke : nll_loss(grad_input_grad, label, weight, ignore_index, reduction, axis)
  optional : weight

- backward_op : bce_loss_grad
  forward : bce_loss (Tensor input, Tensor label) -> Tensor(out)
  args : (Tensor input, Tensor label, Tensor out_grad)
  output : Tensor(input_grad), Tensor(label_grad)
  kernel :
    func : bce_loss_grad
  backward : auto

# Attention

- backward_op : attention_grad
  forward : attention (Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seed, double scale, bool is_causal,
    double dropout_p) -> Tensor(out), Tensor(results), Tensor(statistics)
  args : (Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seed, Tensor results, Tensor statistics,
    Tensor out_grad, double scale, bool is_causal, double dropout_p)
  output : Tensor(query_grad), Tensor(key_grad), Tensor(value_grad), Tensor(mask_grad)
  infer_meta :
    func : AttentionGradInferMeta
    param : [query, key, value, mask, seed, results, statistics, out_grad, dropout_p]
  kernel :
    func : attention_grad
    data_type : query
  composite : attention_grad(query, key, value, mask, seed, out_grad, scale, is_causal, dropout_p, mask_grad)
  optional : mask, seed, mask_grad

- backward_op : masked_softmax_grad
  forward : masked_softmax (Tensor x, Tensor mask, bool is_causal) -> Tensor(out)
  args : (Tensor out, Tensor out_grad, int axis = -1)
  output : Tensor(x_grad)
  infer_meta :
    func : SoftmaxGradInferMeta
  kernel :
    func : softmax_grad
  composite : softmax_grad(out, out_grad, axis)

# Convolution

- backward_op : conv2d_grad
  forward : conv2d (Tensor input, Tensor filter, int[] strides, int[] paddings, str padding_algorithm, int[] dilations,
    int groups, str data_format) -> Tensor(out)
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm,
    int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  composite : conv2d_grad(input, filter, out_grad, input_grad, filter_grad, strides, paddings, padding_algorithm,
    dilations, groups, data_format)

- backward_op : conv2d_bias_grad
  forward : conv2d_bias (Tensor input, Tensor filter, Tensor bias, int[] strides, int[] paddings, str padding_algorithm,
    int[] dilations, int groups, str data_format) -> Tensor(out)
  args : (Tensor input, Tensor filter, Tensor bias, Tensor out_grad, int[] strides, int[] paddings,
    str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad), Tensor(bias_grad)
  infer_meta :
    func : ConvBiasGradInferMeta
  kernel :
    func : conv2d_bias_grad
  composite : conv2d_bias_grad(input, filter, out_grad, input_grad, filter_grad, bias_grad, strides, paddings,
    padding_algorithm, dilations, groups, data_format)
  no_need_buffer : bias

- backward_op : conv2d_backward_input_grad
  forward : conv2d_backward_input (Tensor input, Tensor filter, Tensor grad, int[] strides, int[] paddings,
    str padding_algorithm, int[] dilations, int groups, str data_format) -> Tensor(out)
  args : (Tensor filter, Tensor grad, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm,
    int[] dilations, int groups, str data_format)
  output : Tensor(filter_grad), Tensor(grad_grad)
  composite : conv2d_backward_input_grad(filter, grad, out_grad, filter_grad, grad_grad, strides, paddings,
    padding_algorithm, dilations, groups, data_format)

- backward_op : conv2d_backward_filter_grad
  forward : conv2d_backward_filter (Tensor input, Tensor filter, Tensor grad, int[] strides, int[] paddings,
    str padding_algorithm, int[] dilations, int groups, str data_format) -> Tensor(out)
  args : (Tensor input, Tensor grad, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm,
    int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(grad_grad)
  composite : conv2d_backward_filter_grad(input, grad, out_grad, input_grad, grad_grad, strides, paddings,
    padding_algorithm, dilations, groups, data_format)

- backward_op : conv2d_transpose_grad
  forward : conv2d_transpose (Tensor x, Tensor filter, int[] strides, int[] paddings, int[] output_padding,
    IntArray output_size, str padding_algorithm, int groups, int[] dilations, str data_format) -> Tensor(out)
  args : (Tensor x, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int groups,
    int[] dilations, str data_format)
  output : Tensor(x_grad), Tensor(filter_grad)
  composite : conv2d_transpose_grad(x, filter, out_grad, x_grad, filter_grad, strides, paddings, padding_algorithm,
    groups, dilations, data_format)

# Pooling

- backward_op : pool2d_grad
  forward : pool2d (Tensor x, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive,
    str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm, double divisor) ->
    Tensor(out), Tensor(mask)
  args : (Tensor x, Tensor mask, Tensor out_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode,
    bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm,
    double divisor)
  output : Tensor(x_grad)
  invoke : pool2d_spread(x, mask, out_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
    pooling_type, global_pooling, adaptive, padding_algorithm, divisor)
  optional : mask
  no_need_buffer : x

- backward_op : max_pool2d_with_index_grad
  forward : max_pool2d_with_index (Tensor x, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling,
    bool adaptive, bool ceil_mode, str padding_algorithm, str data_format) -> Tensor(out), Tensor(mask)
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling,
    bool adaptive, bool ceil_mode, str padding_algorithm, str data_format)
  output : Tensor(x_grad)
  composite : max_pool2d_with_index_grad(x, mask, out_grad, kernel_size, strides, paddings, global_pooling, adaptive,
    ceil_mode, padding_algorithm, data_format)
  no_need_buffer : x

- backward_op : pool2d_spread_grad
  forward : pool2d_spread (Tensor x, Tensor mask, Tensor grad, IntArray kernel_size, int[] strides, int[] paddings,
    bool ceil_mode, bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive,
    str padding_algorithm, double divisor) -> Tensor(out)
  args : (Tensor mask, Tensor out_grad, IntArray kernel_size, int[] strides, int[] paddings, bool ceil_mode,
    bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm,
    double divisor)
  output : Tensor(grad_grad)
  invoke : pool2d_pick(out_grad, mask, kernel_size, strides, paddings, ceil_mode, exclusive, data_format, pooling_type,
    global_pooling, adaptive, padding_algorithm, divisor)
  optional : mask
