# The built-in ops. docs/specs.md describes the keys; run `make gen` after a change.

# Constants and copies

- op : full
  doc : A tensor of `shape` in which every element is `value`.
  args : (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait
  role : full

- op : full_like
  doc : A tensor shaped like x in which every element is `value`.
  args : (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateLikeInferMeta
    param : [x, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype > x
    backend : place > x
  no_need_buffer : x
  traits : ForwardOnlyTrait
  role : full_like

- op : full_int_array
  doc : A vector of the given integers.
  args : (int64_t[] value, DataType dtype = DataType::INT64, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : VectorInferMeta
    param : [value, dtype]
  kernel :
    func : full_int_array
    param : [value]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait
  role : int_array

- op : assign
  doc : A contiguous copy of x.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : copy
  backward : assign_grad
  role : copy

- op : cast
  doc : A copy of x in another dtype. Floats become integers by dropping the fraction.
  args : (Tensor x, DataType dtype)
  output : Tensor(out)
  infer_meta :
    func : CreateLikeInferMeta
    param : [x, dtype]
  kernel :
    func : copy
    param : [x]
    data_type : x
  backward : cast_grad
  method : cast, astype
  role : cast

# Arithmetic

- op : add
  doc : x + y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : add
  promote : x, y
  inplace : (x -> out)
  backward : add_grad
  method : add, __add__, __radd__
  role : add

- op : subtract
  doc : x - y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : subtract
  promote : x, y
  inplace : (x -> out)
  backward : subtract_grad
  method : subtract, __sub__, __rsub__

- op : multiply
  doc : x * y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : multiply
  promote : x, y
  inplace : (x -> out)
  backward : multiply_grad
  method : multiply, __mul__, __rmul__

- op : divide
  doc : x / y, with broadcasting. Integers give float32.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : divide
  promote : x, y
  inplace : (x -> out)
  backward : auto
  method : divide, __truediv__, __rtruediv__

- op : negative
  doc : -x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : negative
  inplace : (x -> out)
  backward : negative_grad
  method : neg, negative, __neg__

- op : scale
  doc : x * scale + bias, or (x + bias) * scale if bias_after_scale is false.
  args : (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output : Tensor(out)
  kernel :
    func : scale
  inplace : (x -> out)
  backward : scale_grad
  role : scale

# Matrix products

- op : matmul
  doc : The matrix product over the last two axes. Leading axes broadcast, and a 1-D operand is a vector.
  args : (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output : Tensor(out)
  infer_meta :
    func : MatmulInferMeta
  kernel :
    func : matmul
  backward : matmul_grad
  method : matmul, __matmul__, __rmatmul__

- op : linear
  doc : x @ weight + bias in one launch. A program shows the product and the sum as two ops.
  args : (Tensor x, Tensor weight, Tensor bias)
  output : Tensor(out)
  infer_meta :
    func : LinearInferMeta
  kernel :
    func : linear
  composite : linear(x, weight, bias)
  optional : bias
  backward : linear_grad

# Activations

- op : relu
  doc : max(x, 0).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : relu
  inplace : (x -> out)
  backward : relu_grad

# Random numbers

- op : uniform
  doc : Uniform samples from [min, max). A seed of 0 draws from the global generator, and any other repeats itself.
  args : (IntArray shape, DataType dtype, Scalar min, Scalar max, int seed = 0, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : uniform
    param : [min, max, seed]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait

- op : gaussian
  doc : Normal samples. A seed of 0 draws from the global generator, and any other repeats itself.
  args : (IntArray shape, float mean, float std, int seed, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : gaussian
    param : [mean, std, seed]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait

# Reductions

- op : sum
  doc : The sum over `axis`, or over every axis if it is empty. Bools and integers give int64 unless dtype is set.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
    param : [x, axis, dtype, keepdim]
  kernel :
    func : sum_axes
    param : [x, axis]
    data_type : x
  backward : sum_grad
  method : sum

- op : mean
  doc : The mean over `axis`, or over every axis if it is empty.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : mean_axes
    param : [x, axis]
  backward : mean_grad
  method : mean

- op : reduce_as
  doc : Sum x down to the shape of `target`, which must broadcast to x's.
  args : (Tensor x, Tensor target)
  output : Tensor(out)
  infer_meta :
    func : ReduceAsInferMeta
    param : [x, target]
  kernel :
    func : reduce_as
    param : [x]
    data_type : x
  no_need_buffer : target
  backward : reduce_as_grad
  method : reduce_as
  role : reduce_as

- op : spread
  doc : Repeat x over the axes that a reduction of `like` over `axis` took away, dividing by their size for a mean.
  args : (Tensor x, Tensor like, IntArray axis, bool keepdim, bool mean)
  output : Tensor(out)
  infer_meta :
    func : SpreadInferMeta
    param : [x, like, axis, keepdim]
  kernel :
    func : spread
    param : [x, axis, mean]
    data_type : x
  no_need_buffer : like
  backward : spread_grad

# Views

- op : reshape
  doc : x in another shape, sharing memory where strides allow. One size may be -1, and 0 copies x's size there.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
    param : [x, shape]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  backward : reshape_grad
  method : reshape

- op : reshape_as
  doc : x in the shape of `like`, which a program may know only when it runs.
  args : (Tensor x, Tensor like)
  output : Tensor(out)
  infer_meta :
    func : ReshapeAsInferMeta
    param : [x, like]
  kernel :
    func : reshape
    param : [x]
    data_type : x
  view : (x -> out)
  no_need_buffer : like
  backward : reshape_as_grad

- op : transpose
  doc : A view of x whose axis i is x's axis perm[i].
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
  kernel :
    func : transpose
  view : (x -> out)
  inplace : (x -> out)
  backward : transpose_grad
  method : transpose

- op : unsqueeze
  doc : A view of x with an axis of size 1 inserted at each `axis` in turn.
  args : (Tensor x, IntArray axis)
  output : Tensor(out)
  infer_meta :
    func : UnsqueezeInferMeta
    param : [x, axis]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  backward : unsqueeze_grad
  method : unsqueeze

- op : expand_as
  doc : A view of x broadcast to the shape of y.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : ExpandAsInferMeta
    param : [x, y]
  kernel :
    func : expand
    param : [x]
    data_type : x
  view : (x -> out)
  no_need_buffer : y
  backward : expand_as_grad
  method : expand_as

# Joining

- op : stack
  doc : Tensors of one shape, joined along a new axis.
  args : (Tensor[] x, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : StackInferMeta
  kernel :
    func : stack
  backward : stack_grad
  role : stack

- op : unbind
  doc : Views of each slice of `input` along `axis`, without that axis.
  args : (Tensor input, int axis = 0)
  output : Tensor[](out){input.dims()[axis]}
  infer_meta :
    func : UnbindInferMeta
  kernel :
    func : unbind
  view : (input -> out)
  backward : unbind_grad
  method : unbind

# Losses

- op : cross_entropy
  doc : >
    Softmax cross entropy over the last axis against class numbers, with its reduction ("mean", "sum" or "none").
    The mean is over the weights of the labels that are not ignore_index.
  args : (Tensor logits, Tensor label, Tensor weight, int64_t ignore_index = -100, str reduction = "mean")
  output : Tensor(loss), Tensor(softmax), Tensor(total_weight)
  infer_meta :
    func : CrossEntropyInferMeta
    param : [logits, label, weight, reduction]
  kernel :
    func : cross_entropy
    data_type : logits
  optional : weight
  intermediate : softmax, total_weight
  backward : cross_entropy_grad

# Optimizers. With multi_precision, the update is made in master_param, and param becomes its rounding.

- op : sgd_
  doc : One step of plain gradient descent.
  args : (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output : Tensor(param_out), Tensor(master_param_out)
  infer_meta :
    func : SgdInferMeta
    param : [param, grad, master_param, multi_precision]
  kernel :
    func : sgd
    param : [param, learning_rate, grad, master_param]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : rmsprop_
  doc : One step of RMSProp (Tieleman and Hinton, 2012), with epsilon under the root. `centered` needs mean_grad.
  args : (Tensor param, Tensor mean_square, Tensor grad, Tensor moment, Tensor learning_rate, Tensor mean_grad,
    Tensor master_param, float epsilon = 1e-10, float decay = 0.9, float momentum = 0, bool centered = false,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(mean_square_out), Tensor(mean_grad_out),
    Tensor(master_param_out)
  infer_meta :
    func : RmspropInferMeta
    param : [param, grad, mean_square, moment, mean_grad, master_param, multi_precision, centered]
  kernel :
    func : rmsprop
    param : [param, mean_square, grad, moment, learning_rate, mean_grad, master_param, epsilon, decay, momentum,
      centered]
    data_type : param
  optional : mean_grad, master_param
  scalars : learning_rate
  inplace : (param -> param_out), (moment -> moment_out), (mean_square -> mean_square_out),
    (mean_grad -> mean_grad_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adam_
  doc : >
    One step of Adam (Kingma and Ba, 2015). The powers start at beta1 and beta2, and advance after the step.
    lazy_mode and min_row_size_to_use_multithread concern sparse gradients, and change nothing for dense ones.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update,
    Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8,
    bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000,
    bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out),
    Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, multi_precision, amsgrad]
  kernel :
    func : adam
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param,
      beta1, beta2, epsilon, use_global_beta_pow, amsgrad]
    data_type : param
  optional : moment2_max, master_param, skip_update
  scalars : learning_rate, beta1_pow, beta2_pow
  skip_if : skip_update
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adamw_
  doc : >
    One step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019), all scaled by lr_ratio.
    lazy_mode and min_row_size_to_use_multithread concern sparse gradients, and change nothing for dense ones.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update,
    Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8,
    float lr_ratio = 1, float coeff = 0.01, bool with_decay = false,
    bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000,
    bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out),
    Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, multi_precision, amsgrad]
  kernel :
    func : adamw
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param,
      beta1, beta2, epsilon, lr_ratio, coeff, with_decay, use_global_beta_pow, amsgrad]
    data_type : param
  optional : moment2_max, master_param, skip_update
  scalars : learning_rate, beta1_pow, beta2_pow
  skip_if : skip_update
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait
