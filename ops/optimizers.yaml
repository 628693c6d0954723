# Optimizer ops beyond those of ops.yaml

- op : ftrl
  doc : One step of FTRL-Proximal (McMahan et al., 2013), with the penalty `l1 * abs(param) + l2 * param**2`.
  args : (Tensor param, Tensor squared_accumulator, Tensor linear_accumulator, Tensor grad, Tensor learning_rate,
    float l1 = 0, float l2 = 0, float lr_power = -0.5)
  output : Tensor(param_out), Tensor(squared_accum_out), Tensor(linear_accum_out)
  infer_meta :
    func : FtrlInferMeta
    param : [param, squared_accumulator, linear_accumulator, grad]
  kernel :
    func : ftrl
    data_type : param
  scalars : learning_rate
  traits : ForwardOnlyTrait

- op : decayed_adagrad
  doc : One step of Adagrad whose sum of squares is a running mean, with epsilon outside the root.
  args : (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, float decay = 0.95, float epsilon = 1e-6)
  output : Tensor(param_out), Tensor(moment_out)
  infer_meta :
    func : DecayedAdagradInferMeta
    param : [param, grad, moment]
  kernel :
    func : decayed_adagrad
    data_type : param
  scalars : learning_rate
  traits : ForwardOnlyTrait

- op : dpsgd
  doc : >
    One step of descent along grad, limited to the norm `clip`, plus normal noise of deviation `sigma / batch_size` on
    each element (after Abadi et al., 2016). A seed of 0 draws from the global generator.
  args : (Tensor param, Tensor grad, Tensor learning_rate, float clip = 10, float batch_size = 16, float sigma = 1,
    int seed = 0)
  require : clip > 0, batch_size > 0, sigma >= 0
  output : Tensor(param_out)
  composite : dpsgd(param, grad, learning_rate, clip, batch_size, sigma, seed)
  traits : ForwardOnlyTrait

- op : dgc_clip_by_norm
  doc : "`clip_by_norm` once current_step has reached rampup_begin_step, and x itself before, or if that is negative."
  args : (Tensor x, Tensor current_step, float max_norm, float rampup_begin_step = -1)
  require : max_norm > 0
  output : Tensor(out)
  kernel :
    func : dgc_clip_by_norm
    data_type : x
  scalars : current_step
  traits : ForwardOnlyTrait

- op : dgc_momentum
  doc : >
    The update of Deep Gradient Compression (Lin et al., 2018), on grad divided by the number of ranks: `momentum_`
    before rampup_begin_step, and `sgd_` from then on. If that step is negative, the results are the inputs.
  args : (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param,
    Tensor current_step_tensor, Tensor nranks_tensor, float mu, bool use_nesterov = false,
    str regularization_method = "", float regularization_coeff = 0, bool multi_precision = false,
    float rescale_grad = 1, float rampup_begin_step = -1)
  output : Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out), Tensor(grad_out)
  infer_meta :
    func : DgcMomentumInferMeta
    param : [param, grad, velocity, master_param, regularization_method, multi_precision]
  kernel :
    func : dgc_momentum
    param : [param, grad, velocity, learning_rate, master_param, current_step_tensor, nranks_tensor, mu, use_nesterov,
      regularization_method, regularization_coeff, rescale_grad, rampup_begin_step]
    data_type : param
  optional : master_param, master_param_out
  scalars : learning_rate, current_step_tensor, nranks_tensor
  traits : ForwardOnlyTrait

- op : fused_adam_
  doc : >
    `adam_` on lists, in one launch, or with use_adamw `adamw_`, which alone applies weight_decay. The runtime divides
    the work, so chunk_size changes nothing.
  args : (Tensor[] params, Tensor[] grads, Tensor learning_rate, Tensor[] moments1, Tensor[] moments2,
    Tensor[] moments2_max, Tensor[] beta1_pows, Tensor[] beta2_pows, Tensor[] master_params, Tensor skip_update,
    Scalar beta1, Scalar beta2, Scalar epsilon, int chunk_size, float weight_decay, bool use_adamw,
    bool multi_precision, bool use_global_beta_pow, bool amsgrad = false)
  output : Tensor[](params_out){params.size()}, Tensor[](moments1_out){params.size()},
    Tensor[](moments2_out){params.size()}, Tensor[](moments2_max_out){params.size()},
    Tensor[](beta1_pows_out){params.size()}, Tensor[](beta2_pows_out){params.size()},
    Tensor[](master_params_out){params.size()}
  infer_meta :
    func : MergedAdamInferMeta
    param : [params, grads, moments1, moments2, moments2_max, beta1_pows, beta2_pows, master_params, multi_precision,
      amsgrad]
  kernel :
    func : adamw
    param : [params, grads, learning_rate, moments1, moments2, moments2_max, beta1_pows, beta2_pows, master_params,
      beta1, beta2, epsilon, 1.0, weight_decay, use_adamw, use_global_beta_pow, amsgrad]
    data_type : params
  optional : moments2_max, master_params, skip_update
  scalars : learning_rate, beta1_pows, beta2_pows
  skip_if : skip_update
  inplace : (params -> params_out), (moments1 -> moments1_out), (moments2 -> moments2_out),
    (moments2_max -> moments2_max_out), (beta1_pows -> beta1_pows_out), (beta2_pows -> beta2_pows_out),
    (master_params -> master_params_out)
  traits : ForwardOnlyTrait

- op : average_accumulates_
  doc : >
    Add param to the sums behind `incubate.ModelAverage`. The first two hold the present window, split to limit
    rounding, and the third holds the window before.
  args : (Tensor param, Tensor in_sum_1, Tensor in_sum_2, Tensor in_sum_3, Tensor in_num_accumulates,
    Tensor in_old_num_accumulates, Tensor in_num_updates, float average_window = 0,
    int64_t max_average_window = INT64_MAX, int64_t min_average_window = 10000)
  require : min_average_window <= max_average_window
  output : Tensor(out_sum_1), Tensor(out_sum_2), Tensor(out_sum_3), Tensor(out_num_accumulates),
    Tensor(out_old_num_accumulates), Tensor(out_num_updates)
  infer_meta :
    func : AverageAccumulatesInferMeta
    param : [param, in_sum_1, in_sum_2, in_sum_3, in_num_accumulates, in_old_num_accumulates, in_num_updates]
  kernel :
    func : average_accumulates
    data_type : param
  inplace : (in_sum_1 -> out_sum_1), (in_sum_2 -> out_sum_2), (in_sum_3 -> out_sum_3),
    (in_num_accumulates -> out_num_accumulates), (in_old_num_accumulates -> out_old_num_accumulates),
    (in_num_updates -> out_num_updates)
  traits : ForwardOnlyTrait
  samples :
    - {param : [5], in_sum_1 : [5], in_sum_2 : [5], in_sum_3 : [5],
      in_num_accumulates : {shape : [1], values : [2], dtype : int64},
      in_old_num_accumulates : {shape : [1], values : [2], dtype : int64},
      in_num_updates : {shape : [1], values : [2], dtype : int64}}

- op : lookahead_
  doc : >
    One step of `incubate.LookAhead`. phase is 0 before the first, and then counts from 1 to k again and again.
  args : (Tensor param, Tensor slow, Tensor phase, float alpha, float k)
  require : k >= 1
  output : Tensor(param_out), Tensor(slow_out), Tensor(phase_out)
  infer_meta :
    func : LookaheadInferMeta
    param : [param, slow, phase]
  kernel :
    func : lookahead
    data_type : param
  scalars : phase
  inplace : (param -> param_out), (slow -> slow_out), (phase -> phase_out)
  traits : ForwardOnlyTrait

- op : coalesce_tensor
  doc : >
    One new vector with room for every input, and a view of it in the shape of each. It holds the inputs with copy_data
    or persist_output, else `constant` with set_constant, and else zeros. With use_align each part takes a multiple of
    align_size bytes, 4096 by default, counting size_of_dtype for an element if that is given.
  args : (Tensor[] input, DataType dtype, bool copy_data = false, bool set_constant = false,
    bool persist_output = false, float constant = 0, bool use_align = true, int align_size = -1,
    int size_of_dtype = -1, int64_t[] concated_shapes = {}, int64_t[] concated_ranks = {})
  output : Tensor[](output){input.size()}, Tensor(fused_output)
  composite : coalesce_tensor(input, dtype, copy_data, set_constant, persist_output, constant, use_align, align_size,
    size_of_dtype, concated_shapes, concated_ranks)
  traits : ForwardOnlyTrait
