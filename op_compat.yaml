# Legacy names, and the attributes that programs take as operands.

# Constants, arithmetic and matrix products

- op : full (fill_constant)
- op : full_like (fill_any_like)
- op : add (elementwise_add)
- op : subtract (elementwise_sub)
- op : multiply (elementwise_mul)
- op : divide (elementwise_div)
- op : matmul (matmul_v2)

- op : scale
  scalar :
    scale : {support_tensor : true}

# Random numbers

- op : uniform (uniform_random)
- op : gaussian (gaussian_random)

# Reductions

- op : sum (reduce_sum)
  int_array :
    axis : {support_tensor : true}

- op : mean (reduce_mean)

# Views

- op : reshape (reshape2)
  int_array :
    shape : {support_tensor : true}

- op : transpose (transpose2)
- op : unsqueeze (unsqueeze2)
- op : expand_as (expand_as_v2)

# Optimizers

- op : sgd_ (sgd)
- op : rmsprop_ (rmsprop)

- op : adam_ (adam)
  scalar : &adam_scalars
    beta1 : {support_tensor : true}
    beta2 : {support_tensor : true}
    epsilon : {support_tensor : true}

- op : adamw_ (adamw)
  scalar : *adam_scalars
