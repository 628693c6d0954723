# The norms other than layer_norm, rms_norm and batch_norm

- op : group_norm
  doc : >
    Standardise each sample's groups of channels, then scale and shift each channel (Wu and He, 2018). With -1
    `groups`, each channel is a group.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int groups = -1, str data_format = "NCHW")
  output : Tensor(y), Tensor(mean), Tensor(variance)
  infer_meta :
    func : GroupNormInferMeta
    param : [x, scale, bias, epsilon, groups, data_format]
  kernel :
    func : group_norm
    param : [x, scale, bias, epsilon, data_format]
    data_type : x
  optional : scale, bias
  intermediate : mean, variance
  backward : group_norm_grad
  amp_keep : scale, bias

- backward_op : group_norm_grad
  forward : group_norm (Tensor x, Tensor scale, Tensor bias, float epsilon, int groups, str data_format)
    -> Tensor(y), Tensor(mean), Tensor(variance)
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, Tensor y_grad, float epsilon, int groups,
    str data_format)
  output : Tensor(x_grad), Tensor(scale_grad), Tensor(bias_grad)
  infer_meta :
    func : GroupNormGradInferMeta
    param : [x, scale, bias, mean, variance, y_grad, epsilon, groups, data_format]
  kernel :
    func : group_norm_grad
    param : [x, scale, mean, variance, y_grad, epsilon, data_format]
    data_type : x
  composite : group_norm_grad(x, scale, y_grad, epsilon, groups, data_format)
  optional : scale, bias, scale_grad, bias_grad
  no_need_buffer : bias

- op : instance_norm
  doc : Standardise each channel of each sample, then scale and shift it (Ulyanov et al., 2016). Channels come first.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5)
  output : Tensor(y)
  invoke : group_norm(x, scale, bias, epsilon)
  optional : scale, bias

- op : local_response_norm
  doc : >
    x over `(k + alpha * m) ** beta`, where m is the mean square of the `size` channels round each (Krizhevsky et al.,
    2012). Those beyond the ends count as zeros.
  args : (Tensor x, int size, float alpha = 1e-4, float beta = 0.75, float k = 1.0, str data_format = "NCHW")
  require : size > 0, data_format in {"NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC"}
  output : Tensor(out)
  kernel :
    func : local_response_norm
  backward : auto
  functional : local_response_norm
  layer : LocalResponseNorm
  amp : black
  samples :
    - {x : [2, 5, 3], size : 3}

- op : spectral_norm
  doc : >
    weight over its largest singular value, as a matrix whose rows lie along `dim` (Miyato et al., 2018). That value
    comes from `power_iters` steps of the power method from u and v, and the gradient holds the last vectors fixed.
  args : (Tensor weight, Tensor u, Tensor v, int dim = 0, int power_iters = 1, float eps = 1e-12)
  require : 0 <= power_iters <= 1000
  output : Tensor(out)
  kernel :
    func : spectral_norm
    data_type : weight
  backward : auto
  amp : black
  samples :
    - {weight : [3, 2, 2], u : [3], v : [4]}

- op : sum_over_ranks
  doc : The sum of x over all ranks. Its gradient is the sum of theirs, so all ranks must take it together too.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : all_reduce
    param : [x, 0]
  adjoint : sum_over_ranks(out_grad)
  traits : SideEffectTrait

- op : sync_batch_norm_
  doc : >
    `batch_norm` over the batches of all ranks together, which may differ in size. It uses `mean` and `variance` with
    `use_global_stats`, or with `is_test` unless `trainable_statistics` is set. Otherwise it moves them towards the
    batch's. `saved_variance` is the inverse of the standard deviation, and `reserve_space` is empty.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test, float momentum,
    float epsilon, str data_format, bool use_global_stats, bool trainable_statistics)
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance),
    Tensor(reserve_space)
  composite : sync_batch_norm(x, mean, variance, scale, bias, is_test, momentum, epsilon, data_format,
    use_global_stats, trainable_statistics)
  optional : scale, bias
  inplace : (mean -> mean_out), (variance -> variance_out)
  samples :
    - {x : [4, 5, 3], scale : [3], bias : [3], mean : [3], variance : {shape : [3], range : [0.5, 2]},
      is_test : false, momentum : 0.9, epsilon : 0.001, data_format : NLC, use_global_stats : false,
      trainable_statistics : false}

- op : fused_batch_norm_act
  doc : >
    `batch_norm` in training with the channels last, and then the activation. The outputs are as in `sync_batch_norm_`.
  args : (Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, float momentum, float epsilon,
    str act_type)
  require : act_type in {"relu"}
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance),
    Tensor(reserve_space)
  composite : batch_norm_relu(x, scale, bias, mean, variance, momentum, epsilon)
  inplace : (mean -> mean_out), (variance -> variance_out)
  samples :
    - {x : [4, 5, 3], scale : [3], bias : [3], mean : [3], variance : {shape : [3], range : [0.5, 2]},
      momentum : 0.9, epsilon : 0.001, act_type : relu}

- op : fused_bn_add_activation
  doc : The same as `fused_batch_norm_act`, with z added ahead of the activation.
  args : (Tensor x, Tensor z, Tensor scale, Tensor bias, Tensor mean, Tensor variance, float momentum, float epsilon,
    str act_type)
  require : act_type in {"relu"}
  output : Tensor(out), Tensor(mean_out), Tensor(variance_out), Tensor(saved_mean), Tensor(saved_variance),
    Tensor(reserve_space)
  composite : batch_norm_add_relu(x, z, scale, bias, mean, variance, momentum, epsilon)
  inplace : (mean -> mean_out), (variance -> variance_out)
  samples :
    - {x : [4, 5, 3], scale : [3], bias : [3], mean : [3], variance : {shape : [3], range : [0.5, 2]},
      z : [4, 5, 3], momentum : 0.9, epsilon : 0.001, act_type : relu}
