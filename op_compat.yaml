# Legacy names, and the attributes that programs take as operands.

# Constants, arithmetic and matrix products

- op : full (fill_constant)
- op : full_like (fill_any_like)
- op : add (elementwise_add)
- op : subtract (elementwise_sub)
- op : multiply (elementwise_mul)
- op : divide (elementwise_div)
- op : matmul (matmul_v2)
  attrs : {transpose_x : trans_x, transpose_y : trans_y}

- op : scale
  scalar :
    scale : {support_tensor : true}

# Elementwise maths

- op : maximum (elementwise_max)
- op : minimum (elementwise_min)
- op : fmax (elementwise_fmax)
- op : fmin (elementwise_fmin)
- op : floor_divide (elementwise_floordiv)
- op : remainder (elementwise_mod)
- op : isnan (isnan_v2)
- op : isinf (isinf_v2)
- op : isfinite (isfinite_v2)
- op : hardtanh (brelu)
- op : hardsigmoid (hard_sigmoid)
- op : hardswish (hard_swish)

# Ranges and patterns

- op : arange (range)
  scalar :
    start : {support_tensor : true}
    end : {support_tensor : true}
    step : {support_tensor : true}

- op : eye
  scalar :
    num_rows : {support_tensor : true}
    num_columns : {support_tensor : true}

- op : one_hot (one_hot_v2)
  attrs : {num_classes : depth}
  scalar :
    num_classes : {support_tensor : true}

- op : numel (size)

# Random numbers

- op : uniform (uniform_random)
- op : gaussian (gaussian_random)

# Reductions

- op : sum (reduce_sum)
  attrs : {axis : dim, keepdim : keep_dim, dtype : out_dtype}
  int_array :
    axis : {support_tensor : true}

- op : mean (reduce_mean)
  attrs : {axis : dim, keepdim : keep_dim}

- op : max (reduce_max)
  attrs : {axis : dim, keepdim : keep_dim}

- op : min (reduce_min)
  attrs : {axis : dim, keepdim : keep_dim}

- op : any (reduce_any)
  attrs : {axis : dim, keepdim : keep_dim}

- op : all (reduce_all)
  attrs : {axis : dim, keepdim : keep_dim}

# Products

- op : prod (reduce_prod)
  attrs : {axis : dim, keepdim : keep_dim}

# Views

- op : reshape (reshape2)
  int_array :
    shape : {support_tensor : true}

- op : transpose (transpose2)
  attrs : {perm : axis}
- op : unsqueeze (unsqueeze2)
  attrs : {axis : axes}
- op : expand_as (expand_as_v2)
- op : squeeze (squeeze2)
  attrs : {axis : axes}
- op : flatten (flatten_contiguous_range)

- op : expand (expand_v2)
  int_array :
    shape : {support_tensor : true}

- op : subscript
  int_array :
    numbers : {support_tensor : true}

# Indexing

- op : embedding (lookup_table_v2)
- op : nonzero (where_index)

# Ranking

- op : argmax (arg_max)
- op : argmin (arg_min)
- op : topk (top_k_v2)

# Losses

- op : nll_loss
  inputs : {input : X, label : Label, weight : Weight}
  outputs : {out : Out}

- op : huber_loss
  inputs : {input : X, label : Y}
  outputs : {out : Out}

- op : bce_loss
  inputs : {input : X, label : Label}
  outputs : {out : Out}

# Optimizers

- op : sgd_ (sgd)
- op : rmsprop_ (rmsprop)
- op : momentum_ (momentum)
- op : merged_momentum_ (merged_momentum)
- op : lars_momentum_ (lars_momentum)
- op : adagrad_ (adagrad)
- op : adadelta_ (adadelta)
- op : adamax_ (adamax)
- op : lamb_ (lamb)

- op : adam_ (adam)
  scalar : &adam_scalars
    beta1 : {support_tensor : true}
    beta2 : {support_tensor : true}
    epsilon : {support_tensor : true}

- op : adamw_ (adamw)
  scalar : *adam_scalars

- op : merged_adam_ (merged_adam)
  scalar : *adam_scalars

- op : check_finite_and_unscale_ (check_finite_and_unscale)
- op : update_loss_scaling_ (update_loss_scaling)

# Interpolation

- op : nearest_interp (nearest_interp_v2)
- op : linear_interp (linear_interp_v2)
- op : bilinear_interp (bilinear_interp_v2)
- op : bicubic_interp (bicubic_interp_v2)
- op : trilinear_interp (trilinear_interp_v2)
- op : grid_sample (grid_sampler)

# Graphs and detection

- op : send_u_recv (graph_send_recv)
  int_array :
    out_size : {support_tensor : true}

- op : send_ue_recv (graph_send_ue_recv)
  int_array :
    out_size : {support_tensor : true}

- op : send_uv (graph_send_uv)
- op : reindex_graph (graph_reindex)
- op : generate_proposals (generate_proposals_v2)
- op : yolo_loss (yolov3_loss)
